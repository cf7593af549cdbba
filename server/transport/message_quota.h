#ifndef ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_
#define ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_

#include <grpcpp/resource_quota.h>

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <thread>

namespace adaptpool::server {

// Bounds the memory that gRPC receives into, to `bytes` and for moments a quarter more.
//
// An idle connection keeps up to 2 MiB of it, which gRPC takes back only once the quota is passed.
// But gRPC refuses new calls just before that, so a fixed quota that idle connections have filled
// stays full. This one is lowered for an instant now and then, which starts the taking back.
// No channel argument of gRPC 1.83 caps those buffers: it ignores GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE.
class MessageQuota {
 public:
  MessageQuota(int64_t bytes, int max_threads) {
    const int64_t most = bytes + bytes / 4;
    quota_.SetMaxThreads(max_threads).Resize(most);
    thread_ = std::jthread([this, bytes, most](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        quota_.Resize(bytes).Resize(most);
      }
    });
  }

  const grpc::ResourceQuota& get() const { return quota_; }

 private:
  grpc::ResourceQuota quota_;
  std::jthread thread_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_MESSAGE_QUOTA_H_
