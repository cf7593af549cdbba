#ifndef ADAPTPOOL_PROTO_WIRE_FRAMED_SOCKET_H_
#define ADAPTPOOL_PROTO_WIRE_FRAMED_SOCKET_H_

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace adaptpool::wire {

// Owns a file descriptor, or holds -1.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// Either end of a connection to `PATH.memory`: messages that follow their length, each of which may
// carry a descriptor.
//
// An error is DEADLINE_EXCEEDED, or UNAVAILABLE if the connection has ended. Either may come in the
// middle of a message, so the socket is then spent. The const methods are safe on any thread.
class FramedSocket {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  explicit FramedSocket(Descriptor socket) : socket_(std::move(socket)) {}

  absl::Status Send(std::string_view message, Deadline deadline, int descriptor = -1);

  // Waits until there is something to receive, or the connection has ended.
  absl::Status AwaitMessage(Deadline deadline) const;
  // In two steps, so that the caller can refuse a message before it allocates for it.
  absl::StatusOr<int64_t> ReceiveLength(Deadline deadline);
  absl::Status Receive(std::span<std::byte> bytes, Deadline deadline);
  // The last one that came with the bytes received so far. Any others have been closed.
  Descriptor TakeDescriptor() { return std::move(received_); }

  // Whether the peer has closed the connection, or its sending side.
  bool PeerHasLeft() const;
  // Ends the connection, and with it any wait.
  void Shutdown() const;

 private:
  absl::Status Await(int16_t event, Deadline deadline) const;

  Descriptor socket_;
  Descriptor received_;
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_WIRE_FRAMED_SOCKET_H_
