#ifndef ADAPTPOOL_SERVER_RPC_RAW_SERVICE_H_
#define ADAPTPOOL_SERVER_RPC_RAW_SERVICE_H_

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <utility>

#include "absl/status/statusor.h"
#include "proto/codec/status.h"
#include "server/rpc/streaming_handler.h"

namespace adaptpool::server {

// A callback service whose methods see bytes instead of generated messages. It registers them as
// generated code does, so reflection lists the service. Each `path` must be a literal.
class RawService : public grpc::Service {
 protected:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;

  // A unary method that answers at once, on gRPC's thread.
  void AddInstant(const char* path,
                  std::function<absl::StatusOr<Bytes>(Context&, const Bytes&)> answer) {
    Add(path, Type::NORMAL_RPC,
        new grpc::internal::CallbackUnaryHandler<Bytes, Bytes>(
            [answer = std::move(answer)](Context* context, const Bytes* request, Bytes* response) {
              absl::StatusOr<Bytes> reply = answer(*context, *request);
              if (reply.ok()) response->Swap(&*reply);
              grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
              reactor->Finish(wire::ToGrpcStatus(reply.status()));
              return reactor;
            }));
  }

  // A method whose reactor does its own reading and writing.
  void AddStreaming(const char* path, StartReactor start) {
    Add(path, Type::BIDI_STREAMING, NewStreamingHandler(std::move(start)));
  }

 private:
  using Type = grpc::internal::RpcMethod::RpcType;

  void Add(const char* path, Type type, grpc::internal::MethodHandler* handler) {
    auto* method = new grpc::internal::RpcServiceMethod(path, type, handler);
    method->SetServerApiType(grpc::internal::RpcServiceMethod::ApiType::RAW_CALL_BACK);
    AddMethod(method);
  }
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_RAW_SERVICE_H_
