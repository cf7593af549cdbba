#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_SHARED_REGION_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_SHARED_REGION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/memory_connection.h"
#include "proto/codec/request.h"
#include "proto/wire/framed_socket.h"

namespace adaptpool::client {

// A sealed memfd, mapped here, that a server can map too. It outlives any server, and destroying it
// releases it there. Safe across threads.
class SharedRegion {
 public:
  // It starts as zeros. RESOURCE_EXHAUSTED if the system has no such memory, or no descriptor.
  static absl::StatusOr<std::unique_ptr<SharedRegion>> Create(int64_t size);
  ~SharedRegion();

  std::span<std::byte> bytes() const { return bytes_; }

  // Leaves it to the caller to unmap `bytes()`.
  std::span<std::byte> ReleaseMapping();
  // Replaces the caller's `memory`, of the same size, by a mapping with mmap's `flags`. That is
  // `bytes()` from then on, and the caller's to unmap.
  bool MapOver(std::span<std::byte> memory, int flags);

  // Whether a server that is still there has it.
  bool is_attached() const;
  // Gives it to the server at the other end of `connection`, which it then keeps open.
  absl::Status Attach(MemoryConnection connection, const Bounds& bounds);

  // What the server calls `part`, which lies inside `bytes()`.
  wire::SharedBytes NameOf(std::span<const std::byte> part) const;

 private:
  wire::Descriptor memfd_;
  std::span<std::byte> bytes_;
  bool owns_mapping_ = false;

  mutable std::mutex mutex_;
  std::optional<MemoryConnection> connection_;
  std::string token_;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_SHARED_REGION_H_
