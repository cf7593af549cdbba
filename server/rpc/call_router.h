#ifndef ADAPTPOOL_SERVER_RPC_CALL_ROUTER_H_
#define ADAPTPOOL_SERVER_RPC_CALL_ROUTER_H_

#include <grpcpp/generic/async_generic_service.h>

#include <chrono>
#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/rpc/grpc_call.h"

namespace adaptpool::server {

// Starts the calls of every gRPC service. The methods that pool come here as streams of raw
// messages, since a server has only one generic service. Reflection lists only a service that has
// methods of its own, so each keeps its questions, and passes them to Answer.
class CallRouter final : public grpc::CallbackGenericService {
 public:
  // Starts a call that frees itself.
  using Starter = GrpcCall* (*)(GrpcCall::Shared&, grpc::CallbackServerContext&);

  CallRouter(Backend& backend, std::chrono::milliseconds stall_timeout)
      : shared_{backend, stall_timeout} {}

  Backend& backend() const { return shared_.backend; }

  // Only before the server starts.
  void Add(const std::string& path, Starter start) { starters_[path] = start; }

  // A question takes constant time, so it is answered on gRPC's thread and never refused as busy.
  grpc::ServerUnaryReactor* Answer(
      Method method, grpc::CallbackServerContext& context, const grpc::ByteBuffer& request,
      grpc::ByteBuffer& reply,
      absl::FunctionRef<absl::StatusOr<grpc::ByteBuffer>(const wire::Fragments&)> answer) const;

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

  GrpcCall::Shared shared_;
  std::map<std::string, Starter> starters_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_CALL_ROUTER_H_
