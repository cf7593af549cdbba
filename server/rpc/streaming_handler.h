#ifndef ADAPTPOOL_SERVER_RPC_STREAMING_HANDLER_H_
#define ADAPTPOOL_SERVER_RPC_STREAMING_HANDLER_H_

#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <functional>

namespace adaptpool::server {

using RawReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;
using StartReactor = std::function<RawReactor*(grpc::CallbackServerContext*)>;

// gRPC's handler of a two-way stream, but one that gives the reactor a first message that has
// already arrived without a change of threads. The caller owns it.
grpc::internal::MethodHandler* NewStreamingHandler(StartReactor start);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_STREAMING_HANDLER_H_
