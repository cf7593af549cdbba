#include "server/rpc/pooling_service.h"

#include "adaptpool/explain.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.grpc.pb.h"
#include "adaptpool/version.h"
#include "proto/codec/message_io.h"
#include "proto/codec/types.h"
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

grpc::ByteBuffer EncodeInfo(const Backend& backend) {
  const Limits& limits = backend.admission.limits();
  v1::GetInfoResponse info;
  info.set_version(Version());
  info.set_simd_target(SimdTarget());
  info.mutable_limits()->set_threads(limits.threads);
  info.mutable_limits()->set_memory_budget(limits.memory_budget);
  info.mutable_limits()->set_max_message_size(limits.max_message_size);
  info.mutable_limits()->set_max_calls(limits.max_calls);
  info.mutable_limits()->set_max_work(limits.max_work);
  info.mutable_limits()->set_max_shared_regions(limits.max_shared_regions);
  info.mutable_limits()->set_max_shared_memory(limits.max_shared_memory);
  info.set_shared_memory(limits.max_shared_regions > 0);
  for (const std::string& name : backend.sources.names()) info.add_sources(name);
  return wire::Serialize(info);
}

using Generated = v1::PoolingService;
using PoolingMethods = Generated::WithGenericMethod_Pool<Generated::WithGenericMethod_PoolBatch<
    Generated::WithGenericMethod_PoolStream<Generated::WithRawCallbackMethod_Explain<
        Generated::WithRawCallbackMethod_GetInfo<Generated::Service>>>>>;

class PoolingService final : public PoolingMethods {
 public:
  explicit PoolingService(CallRouter& router)
      : router_(router), info_(EncodeInfo(router.backend())) {
    router.Add("/adaptpool.v1.PoolingService/Pool", [](auto& shared, auto& context) {
      return StartPoolCall(Method::kPool, shared, context);
    });
    router.Add("/adaptpool.v1.PoolingService/PoolBatch", [](auto& shared, auto& context) {
      return StartPoolCall(Method::kPoolBatch, shared, context);
    });
    router.Add("/adaptpool.v1.PoolingService/PoolStream", StartStreamCall);
  }

 private:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;

  grpc::ServerUnaryReactor* Explain(Context* context, const Bytes* request, Bytes* reply) override {
    return router_.Answer(Method::kExplain, *context, *request, *reply, AnswerExplain);
  }

  grpc::ServerUnaryReactor* GetInfo(Context* context, const Bytes* request, Bytes* reply) override {
    return router_.Answer(Method::kGetInfo, *context, *request, *reply,
                          [this](const wire::Fragments& message) -> absl::StatusOr<Bytes> {
                            v1::GetInfoRequest parsed;
                            ADAPTPOOL_RETURN_IF_ERROR(wire::ParseRequest(message, parsed));
                            return info_;
                          });
  }

  CallRouter& router_;
  const Bytes info_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakePoolingService(CallRouter& router) {
  return std::make_unique<PoolingService>(router);
}

}  // namespace adaptpool::server
