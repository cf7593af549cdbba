#ifndef ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_
#define ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_

#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <cstdint>
#include <mutex>

#include "server/config/limits.h"
#include "server/config/units.h"

namespace adaptpool::server {

// Bounds the memory that gRPC receives into. Past it, gRPC resets calls until enough is free.
//
// The bound follows what the calls in progress may send, up to `message_memory`. gRPC 1.51 reads
// all of a message before it looks at its size, so a fixed one would let a single message take what
// was meant for all calls together. Safe across threads.
class MessageQuota {
 public:
  explicit MessageQuota(const Limits& limits) : most_bytes_(limits.message_memory) {
    quota_.SetMaxThreads(64);  // Only reflection takes a thread for each call.
    Add(0);
  }

  const grpc::ResourceQuota& get() const { return quota_; }

  // `bytes` is negative for room that a call no longer needs.
  void Add(int64_t bytes) {
    // For the connections' own buffers, and the calls that do not pool.
    constexpr int64_t kBaseBytes = 128 * kMiB;
    const std::scoped_lock lock(mutex_);
    call_bytes_ += bytes;
    quota_.Resize(std::min(kBaseBytes + call_bytes_, most_bytes_));
  }

 private:
  const int64_t most_bytes_;
  std::mutex mutex_;
  grpc::ResourceQuota quota_;
  int64_t call_bytes_ = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_
