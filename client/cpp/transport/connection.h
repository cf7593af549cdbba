#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_CONNECTION_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_CONNECTION_H_

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "adaptpool/client.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/channel_set.h"

namespace adaptpool::client {

// Decides which replica gets an RPC, and whether a failed one is sent again. Safe across threads.
class Connection {
 public:
  // Makes one RPC on the channel.
  using Attempt = absl::FunctionRef<absl::Status(const Channel&)>;

  Connection(const ClientOptions& options, std::unique_ptr<ChannelSet> channels);

  // Repeats `attempt` while it is UNAVAILABLE, on each replica in turn, for as long as the options
  // allow. An error that is about the connection names the target.
  absl::Status Retry(const Bounds& bounds, Attempt attempt);

  // Tries each connected replica at most once, until one succeeds.
  absl::Status TryEach(const Bounds& bounds, Attempt attempt);

  std::vector<Channel> ReadyChannels();

  // Fails in a fork of the process that first asked: the two would read each other's replies.
  absl::Status CheckProcess();

 private:
  // The next connected channel. If all have failed to connect, one of those: an RPC on it fails at
  // once, and says why. Null if one is still connecting at `limit`.
  Channel Pick(const Bounds& bounds, Clock::time_point limit);

  // Sleeps, but wakes early if a lost connection comes back.
  void Pause(const Bounds& bounds, Clock::time_point until);

  // The error to return when `last` was the final attempt's.
  absl::Status GiveUp(const Bounds& bounds, const absl::Status& last) const;

  const std::string target_;
  const bool uses_tls_;
  const std::chrono::milliseconds retry_for_;
  const std::unique_ptr<ChannelSet> channels_;
  std::atomic<size_t> turn_;
  std::atomic<bool> has_connected_ = false;
  std::atomic<pid_t> process_ = 0;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_CONNECTION_H_
