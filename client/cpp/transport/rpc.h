// Single RPCs on raw messages. They run on the calling thread, which also does their socket I/O.

#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_RPC_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_RPC_H_

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/channel_set.h"
#include "proto/wire/fragments.h"

namespace adaptpool::client {

inline constexpr char kPoolMethod[] = "/adaptpool.v1.PoolingService/Pool";
inline constexpr char kPoolBatchMethod[] = "/adaptpool.v1.PoolingService/PoolBatch";
inline constexpr char kPoolStreamMethod[] = "/adaptpool.v1.PoolingService/PoolStream";
inline constexpr char kExplainMethod[] = "/adaptpool.v1.PoolingService/Explain";
inline constexpr char kGetInfoMethod[] = "/adaptpool.v1.PoolingService/GetInfo";
inline constexpr char kHealthMethod[] = "/grpc.health.v1.Health/Check";

// The context and the completion queue of one RPC, tied to the caller's bounds.
class RpcScope {
 public:
  explicit RpcScope(const Bounds& bounds);
  ~RpcScope();

  grpc::ClientContext* context() { return &context_; }
  grpc::CompletionQueue* queue() { return &queue_; }

  // Waits for the one operation in flight, and returns whether it succeeded.
  bool Await();

  absl::Status Translate(const grpc::Status& status) const;

 private:
  struct Cancel {
    void operator()() const { context->TryCancel(); }
    grpc::ClientContext* context;
  };

  const Bounds& bounds_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::stop_callback<Cancel> on_stop_;
};

absl::StatusOr<wire::Message> CallUnary(const Channel& channel, const Bounds& bounds,
                                        const std::string& method, const grpc::ByteBuffer& request);

// A two-way stream. Destroying it before Finish cancels it.
class StreamRpc {
 public:
  StreamRpc(const Channel& channel, const Bounds& bounds, const std::string& method);
  ~StreamRpc();

  // These return false, or nothing, once the RPC has ended; Finish then says why.
  bool Write(const grpc::ByteBuffer& message);
  bool CloseWrites();
  std::optional<wire::Message> Read();

  // Only after Read has returned nothing.
  absl::Status Finish();

 private:
  RpcScope scope_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_RPC_H_
