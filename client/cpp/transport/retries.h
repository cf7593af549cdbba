// When a failed RPC is sent again. tests/conformance/retries.json holds all clients to this.

#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_RETRIES_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_RETRIES_H_

#include <chrono>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace adaptpool::client {

// How long a client that has never reached a server waits for one. It leaves room within the
// promised 5 s.
inline constexpr std::chrono::milliseconds kFirstContact(4'000);

bool IsTransient(const absl::Status& status);

// The pauses of one RPC, between the rounds in which every replica has failed.
class Retries {
 public:
  explicit Retries(std::chrono::milliseconds retry_for) : left_(retry_for) {}

  // Nothing is to give up. `jitter`, from 0 to 1, keeps clients from returning together.
  std::optional<std::chrono::milliseconds> Pause(bool connected, std::chrono::milliseconds round,
                                                 double jitter);

  // `cause` is the last failure's message, which loses its load balancer's preamble.
  static absl::Status Error(std::string_view target, bool connected, std::string_view cause,
                            bool deadline_passed);

 private:
  std::chrono::milliseconds left_;
  std::chrono::milliseconds contact_left_ = kFirstContact;
  std::chrono::milliseconds backoff_ = {};
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_RETRIES_H_
