#include "server/rpc/pooling_service.h"

#include <utility>

#include "adaptpool/explain.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "adaptpool/version.h"
#include "proto/codec/explanation.h"
#include "proto/codec/message_io.h"
#include "server/rpc/grpc_call.h"

namespace adaptpool::server {
namespace {

absl::StatusOr<grpc::ByteBuffer> AnswerExplain(const wire::Fragments& message) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const wire::ExplainRequest request,
                             wire::DecodeExplainRequest(message));
  ADAPTPOOL_ASSIGN_OR_RETURN(const auto axes, Explain(request.input_size, request.output_size));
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

}  // namespace

PoolingService::PoolingService(Resources& resources) : resources_(resources) {
  AddStreaming("/adaptpool.v1.PoolingService/Pool", [this](Context* context) {
    return StartUnaryCall(Method::kPool, resources_, *context);
  });
  AddStreaming("/adaptpool.v1.PoolingService/PoolBatch", [this](Context* context) {
    return StartUnaryCall(Method::kPoolBatch, resources_, *context);
  });
  AddStreaming("/adaptpool.v1.PoolingService/PoolStream",
               [this](Context* context) { return StartStreamCall(resources_, *context); });
  AddQuery("/adaptpool.v1.PoolingService/Explain", Method::kExplain, AnswerExplain);
  AddQuery("/adaptpool.v1.PoolingService/GetInfo", Method::kGetInfo,
           [info = EncodeInfo(resources.admission.limits())](
               const wire::Fragments& message) -> absl::StatusOr<Bytes> {
             ADAPTPOOL_RETURN_IF_ERROR(wire::CheckGetInfoRequest(message));
             return info;
           });
}

void PoolingService::AddQuery(const char* path, Method method,
                              std::function<absl::StatusOr<Bytes>(const wire::Fragments&)> answer) {
  AddInstant(
      path, [this, method, answer = std::move(answer)](Context& context, const Bytes& request) {
        CallRecord record = {.method = method,
                             .status = resources_.admission.CheckMessageSize(request.Length()),
                             .received_bytes = static_cast<int64_t>(request.Length())};
        absl::StatusOr<Bytes> reply =
            record.status.ok() ? answer(wire::Message(request).bytes()) : record.status;
        record.status = reply.status();
        if (reply.ok()) record.sent_bytes = static_cast<int64_t>(reply->Length());
        resources_.metrics.Count(record);
        LogCall(record, [&] { return context.peer(); });
        return reply;
      });
}

}  // namespace adaptpool::server
