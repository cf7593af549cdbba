#ifndef ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_PROTOCOL_H_
#define ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_PROTOCOL_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/buffer.h"
#include "proto/wire/framed_socket.h"
#include "server/admission/admission.h"
#include "server/shared_memory/memory_call.h"

namespace adaptpool::server {

// A MemoryRequest as it arrived.
struct MemoryMessage {
  Lease reservation;
  Buffer bytes;
  wire::Descriptor descriptor{};
};

// Answers the requests of one connection, as docs/shared-memory.md says, free of sockets. One
// thread at a time may use it.
class MemoryProtocol {
 public:
  explicit MemoryProtocol(MemoryPeer peer) : peer_(std::move(peer)) {}
  // Cancels its job, and releases the regions that it attached.
  ~MemoryProtocol();

  // Does what a request asks, and gives its MemoryResponse. An error stands for one that was
  // refused unread.
  std::string Answer(absl::StatusOr<MemoryMessage> message);

  // By when the next request must have come. It is the end of time unless a job waits for it.
  MemoryCall::Clock::time_point deadline() const {
    return call_ ? call_->stall_deadline() : MemoryCall::Clock::time_point::max();
  }

  // Ends the job that waits for input, if there is one.
  void EndCall(const absl::Status& status);

 private:
  absl::StatusOr<std::string> Perform(absl::StatusOr<MemoryMessage> message);

  const MemoryPeer peer_;
  std::vector<std::string> tokens_;
  std::optional<MemoryCall> call_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_PROTOCOL_H_
