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
// The bound follows the calls in progress, up to `message_memory`. gRPC 1.51 reads all of a message
// before it looks at its size, so a fixed one would let a single message take what was meant for
// all calls together. Safe across threads.
class MessageQuota {
 public:
  explicit MessageQuota(const Limits& limits) : limits_(limits) {
    quota_.SetMaxThreads(64);  // Only reflection takes a thread for each call.
    AddCalls(0);
  }

  const grpc::ResourceQuota& get() const { return quota_; }

  // `count` is negative for calls that have ended.
  void AddCalls(int count) {
    // For the connections' own buffers, and the calls that do not pool.
    constexpr int64_t kBaseBytes = 128 * kMiB;
    // A stream holds one message while it reads the next.
    const int64_t call_bytes = 2 * limits_.max_message_size + kBytesInTransit;
    const std::scoped_lock lock(mutex_);
    calls_ += count;
    quota_.Resize(std::min(kBaseBytes + calls_ * call_bytes, limits_.message_memory));
  }

 private:
  const Limits limits_;
  std::mutex mutex_;
  grpc::ResourceQuota quota_;
  int64_t calls_ = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_
