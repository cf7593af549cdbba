#include "server/rpc/call_router.h"

#include "proto/codec/status.h"
#include "server/rpc/caller.h"

namespace adaptpool::server {

grpc::ServerGenericBidiReactor* CallRouter::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  const auto found = starters_.find(context->method());
  if (found == starters_.end()) return CallbackGenericService::CreateReactor(context);
  return found->second(shared_, *context);
}

grpc::ServerUnaryReactor* CallRouter::Answer(
    Method method, grpc::CallbackServerContext& context, const grpc::ByteBuffer& request,
    grpc::ByteBuffer& reply,
    absl::FunctionRef<absl::StatusOr<grpc::ByteBuffer>(const wire::Fragments&)> answer) const {
  CallRecord record = {.method = method, .received_bytes = static_cast<int64_t>(request.Length())};
  absl::StatusOr<grpc::ByteBuffer> answered = answer(wire::Message(request).bytes());
  record.status = answered.status();
  if (answered.ok()) reply.Swap(&*answered);
  record.sent_bytes = static_cast<int64_t>(reply.Length());
  IdentifyCaller(context, record);
  backend().metrics.Count(record);
  LogCall(record);
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  reactor->Finish(wire::ToGrpcStatus(record.status));
  return reactor;
}

}  // namespace adaptpool::server
