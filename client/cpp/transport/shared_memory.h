#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_SHARED_MEMORY_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_SHARED_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/memory_connection.h"
#include "client/cpp/transport/shared_region.h"
#include "client/cpp/transport/tensor_memory.h"

namespace adaptpool::client {

// What one job has to itself: a connection, and a region for its outputs and its input's pieces.
struct MemoryChannel {
  MemoryConnection connection;
  std::unique_ptr<SharedRegion> region;
};

// A client's regions, and its connections to its target's `PATH.memory`. Safe across threads.
class SharedMemory {
 public:
  SharedMemory(const ClientOptions& options, Connection& connection);

  // Memory for the caller's own tensors, which Find knows for as long as the caller keeps it.
  absl::StatusOr<std::shared_ptr<TensorMemory>> Allocate(int64_t size);
  // The region that holds all of a job's input, or null.
  std::shared_ptr<SharedRegion> Find(std::span<const std::byte> bytes);

  // False if the target can have no shared memory, or has lately had none to give.
  bool is_worth_trying() const { return !path_.empty() && Clock::now() >= next_try_.load(); }

  // A channel whose region is attached, and has at least `size` bytes.
  absl::StatusOr<MemoryChannel> Take(int64_t size, const Bounds& bounds);
  // Only for one whose job has ended: otherwise the server may still write to its region.
  void GiveBack(MemoryChannel channel);

  // Does nothing if the server has the region already.
  absl::Status Attach(SharedRegion& region, const Bounds& bounds);

 private:
  absl::StatusOr<MemoryConnection> Connect(const Bounds& bounds);
  absl::StatusOr<MemoryChannel> Prepare(int64_t size, const Bounds& bounds);

  const std::string path_;
  Connection& connection_;
  std::atomic<Clock::time_point> next_try_ = Clock::time_point::min();

  std::mutex mutex_;
  std::vector<MemoryChannel> idle_;
  std::map<const std::byte*, std::weak_ptr<TensorMemory>> allocated_;  // By their first bytes.
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_SHARED_MEMORY_H_
