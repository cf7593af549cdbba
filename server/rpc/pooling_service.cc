#include "server/rpc/pooling_service.h"

#include <string>

#include "absl/functional/function_ref.h"
#include "adaptpool/explain.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.grpc.pb.h"
#include "adaptpool/version.h"
#include "proto/codec/message_io.h"
#include "proto/codec/status.h"
#include "proto/codec/types.h"
#include "server/rpc/caller.h"
#include "server/rpc/grpc_call.h"

namespace adaptpool::server {
namespace {

absl::StatusOr<grpc::ByteBuffer> AnswerExplain(const wire::Fragments& message) {
  v1::ExplainRequest request;
  ADAPTPOOL_RETURN_IF_ERROR(wire::ParseRequest(message, request));
  ADAPTPOOL_ASSIGN_OR_RETURN(const auto axes, Explain(wire::ToVector(request.input_size()),
                                                      wire::ToVector(request.output_size())));
  return wire::EncodeExplainResponse(axes);
}

grpc::ByteBuffer EncodeInfo(const Limits& limits) {
  v1::GetInfoResponse info;
  info.set_version(Version());
  info.set_simd_target(SimdTarget());
  info.mutable_limits()->set_threads(limits.threads);
  info.mutable_limits()->set_memory_budget(limits.memory_budget);
  info.mutable_limits()->set_max_message_size(limits.max_message_size);
  info.mutable_limits()->set_max_calls(limits.max_calls);
  info.mutable_limits()->set_max_work(limits.max_work);
  return wire::Serialize(info);
}

// The methods that pool go to the generic service, where each is a stream of raw messages.
// Reflection lists only a service that has methods of its own, which the other two are.
using Generated = v1::PoolingService;
using PoolingMethods = Generated::WithGenericMethod_Pool<Generated::WithGenericMethod_PoolBatch<
    Generated::WithGenericMethod_PoolStream<Generated::WithRawCallbackMethod_Explain<
        Generated::WithRawCallbackMethod_GetInfo<Generated::Service>>>>>;

class PoolingService final : public PoolingMethods, public grpc::CallbackGenericService {
 public:
  PoolingService(Backend& backend, MessageQuota& message_quota,
                 std::chrono::milliseconds stall_timeout)
      : shared_{backend, message_quota, stall_timeout},
        info_(EncodeInfo(backend.admission.limits())) {}

 private:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const std::string& path = context->method();
    if (path == "/adaptpool.v1.PoolingService/Pool") {
      return StartUnaryCall(Method::kPool, shared_, *context);
    }
    if (path == "/adaptpool.v1.PoolingService/PoolBatch") {
      return StartUnaryCall(Method::kPoolBatch, shared_, *context);
    }
    if (path == "/adaptpool.v1.PoolingService/PoolStream")
      return StartStreamCall(shared_, *context);
    return CallbackGenericService::CreateReactor(context);
  }

  grpc::ServerUnaryReactor* Explain(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer(Method::kExplain, *context, *request, *reply, AnswerExplain);
  }

  grpc::ServerUnaryReactor* GetInfo(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer(Method::kGetInfo, *context, *request, *reply,
                  [this](const wire::Fragments& message) -> absl::StatusOr<Bytes> {
                    v1::GetInfoRequest parsed;
                    ADAPTPOOL_RETURN_IF_ERROR(wire::ParseRequest(message, parsed));
                    return info_;
                  });
  }

  // A question takes constant time, so it is answered on gRPC's thread and never refused as busy.
  grpc::ServerUnaryReactor* Answer(
      Method method, Context& context, const Bytes& request, Bytes& reply,
      absl::FunctionRef<absl::StatusOr<Bytes>(const wire::Fragments&)> answer) {
    CallRecord record = {.method = method,
                         .status = shared_.backend.admission.CheckMessageSize(request.Length()),
                         .received_bytes = static_cast<int64_t>(request.Length())};
    absl::StatusOr<Bytes> answered =
        record.status.ok() ? answer(wire::Message(request).bytes()) : record.status;
    record.status = answered.status();
    if (answered.ok()) reply.Swap(&*answered);
    record.sent_bytes = static_cast<int64_t>(reply.Length());
    IdentifyCaller(context, record);
    shared_.backend.metrics.Count(record);
    LogCall(record);
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(wire::ToGrpcStatus(record.status));
    return reactor;
  }

  GrpcCall::Shared shared_;
  const Bytes info_;
};

}  // namespace

std::unique_ptr<grpc::Service> AddPoolingService(Backend& backend, MessageQuota& message_quota,
                                                 std::chrono::milliseconds stall_timeout,
                                                 grpc::ServerBuilder& builder) {
  auto service = std::make_unique<PoolingService>(backend, message_quota, stall_timeout);
  builder.RegisterService(service.get()).RegisterCallbackGenericService(service.get());
  return service;
}

}  // namespace adaptpool::server
