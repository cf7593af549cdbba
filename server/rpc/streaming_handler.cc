#include "server/rpc/streaming_handler.h"

#include <grpc/grpc.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>

#include <utility>

namespace adaptpool::server {
namespace {

// Where gRPC has no pollers of its own, as in 1.51, callbacks are events of a queue that a few
// threads wait on, and each event wakes one of them. The queue's cache keeps one event for this
// thread instead. A newer gRPC has no such queue, and its cache stays empty.
class StreamingHandler final : public grpc::internal::MethodHandler {
 public:
  explicit StreamingHandler(StartReactor start) : handler_(std::move(start)) {}

  void RunHandler(const HandlerParameter& parameter) override {
    grpc_completion_queue* queue = parameter.call->cq()->cq();
    grpc_completion_queue_thread_local_cache_init(queue);
    handler_.RunHandler(parameter);
    void* tag = nullptr;
    int ok = 0;
    if (grpc_completion_queue_thread_local_cache_flush(queue, &tag, &ok) != 0) {
      auto* callback = static_cast<grpc_completion_queue_functor*>(tag);
      callback->functor_run(callback, ok);
    }
  }

 private:
  grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer> handler_;
};

}  // namespace

grpc::internal::MethodHandler* NewStreamingHandler(StartReactor start) {
  return new StreamingHandler(std::move(start));
}

}  // namespace adaptpool::server
