#ifndef ADAPTPOOL_SERVER_RPC_REFLECTION_CALLS_H_
#define ADAPTPOOL_SERVER_RPC_REFLECTION_CALLS_H_

#include <grpcpp/server.h>
#include <grpcpp/server_context.h>

#include <deque>
#include <iterator>
#include <mutex>

namespace adaptpool::server {

// Cancels the oldest of too many open calls of reflection, which is the only synchronous service.
// Each takes a thread whether or not its client asks anything, and gRPC would refuse the newest.
class ReflectionCalls final : public grpc::Server::GlobalCallbacks {
 public:
  static constexpr int kCapacity = 256;
  // For gRPC's quota. The others are for calls that have been cancelled and are yet to end.
  static constexpr int kThreads = 4 * kCapacity;

 private:
  void PreSynchronousRequest(grpc::ServerContext* context) override {
    const std::scoped_lock lock(mutex_);
    open_.push_back(context);
    if (std::ssize(open_) <= kCapacity) return;
    open_.front()->TryCancel();
    open_.pop_front();
  }

  void PostSynchronousRequest(grpc::ServerContext* context) override {
    const std::scoped_lock lock(mutex_);
    std::erase(open_, context);
  }

  std::mutex mutex_;
  std::deque<grpc::ServerContext*> open_;  // The oldest is first.
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_REFLECTION_CALLS_H_
