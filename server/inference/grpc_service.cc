#include "server/inference/grpc_service.h"

#include <grpcpp/alarm.h>

#include <chrono>
#include <optional>
#include <utility>

#include "adaptpool/status_macros.h"
#include "inference/inference.grpc.pb.h"
#include "proto/codec/message_io.h"
#include "server/inference/codec/protobuf_messages.h"
#include "server/rpc/unary_call.h"

namespace adaptpool::server {
namespace {

class ModelInferCall final : public UnaryCall {
 public:
  ModelInferCall(Shared& shared, grpc::CallbackServerContext& context)
      : UnaryCall(Method::kModelInfer, shared, context) {}

 private:
  absl::StatusOr<int64_t> Decode(const wire::Fragments& message, Job& job) override {
    const absl::Status status = DecodeProtobufRequest(message, request_);
    record().name = request_.id;
    ADAPTPOOL_RETURN_IF_ERROR(status);
    if (request_.options.timeout) ExpireAfter(*request_.options.timeout);
    ADAPTPOOL_RETURN_IF_ERROR(AddToJob(request_, job));
    return request_.converted_bytes();
  }

  absl::StatusOr<grpc::ByteBuffer> Encode(const Job& job) override {
    alarm_.reset();  // As over HTTP, the timeout is the job's, and does not spoil a finished reply.
    ADAPTPOOL_RETURN_IF_ERROR(InputStatus(job));
    return EncodeProtobufReply(std::exchange(request_, {}), job);
  }

  void ExpireAfter(std::chrono::microseconds timeout) {
    const auto left = record().start + timeout - CallRecord::Clock::now();
    alarm_.emplace().Set(std::chrono::system_clock::now() + left,
                         [this, weak = weak_from_this()](bool expired) {
                           const auto self = weak.lock();
                           if (self && expired) Cancel(TimeoutError());
                         });
  }

  InferRequest request_;
  std::optional<grpc::Alarm> alarm_;
};

using Protocol = inference::GRPCInferenceService;
using InferenceMethods = Protocol::WithGenericMethod_ModelInfer<
    Protocol::WithRawCallbackMethod_ServerLive<Protocol::WithRawCallbackMethod_ServerReady<
        Protocol::WithRawCallbackMethod_ModelReady<Protocol::WithRawCallbackMethod_ServerMetadata<
            Protocol::WithRawCallbackMethod_ModelMetadata<Protocol::Service>>>>>>;

class InferenceService final : public InferenceMethods {
 public:
  explicit InferenceService(CallRouter& router) : router_(router) {
    router.Add("/inference.GRPCInferenceService/ModelInfer", [](auto& shared, auto& context) {
      return GrpcCall::Start(std::make_shared<ModelInferCall>(shared, context));
    });
  }

 private:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;
  using Reactor = grpc::ServerUnaryReactor;

  Reactor* ServerLive(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer<inference::ServerLiveRequest>(*context, *request, *reply, [](const auto&) {
      inference::ServerLiveResponse response;
      response.set_live(true);
      return wire::Serialize(response);
    });
  }

  Reactor* ServerReady(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer<inference::ServerReadyRequest>(*context, *request, *reply, [&](const auto&) {
      inference::ServerReadyResponse response;
      response.set_ready(is_ready());
      return wire::Serialize(response);
    });
  }

  Reactor* ModelReady(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer<inference::ModelReadyRequest>(*context, *request, *reply, [&](const auto& model) {
      inference::ModelReadyResponse response;
      response.set_ready(is_ready() && FindModel(model.name(), model.version()).ok());
      return wire::Serialize(response);
    });
  }

  Reactor* ServerMetadata(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer<inference::ServerMetadataRequest>(
        *context, *request, *reply, [](const auto&) { return wire::Serialize(DescribeServer()); });
  }

  Reactor* ModelMetadata(Context* context, const Bytes* request, Bytes* reply) override {
    return Answer<inference::ModelMetadataRequest>(
        *context, *request, *reply, [](const auto& named) -> absl::StatusOr<Bytes> {
          ADAPTPOOL_ASSIGN_OR_RETURN(const Model model, FindModel(named.name(), named.version()));
          return wire::Serialize(DescribeModel(model));
        });
  }

  template <typename Request>
  Reactor* Answer(Context& context, const Bytes& request, Bytes& reply, const auto& answer) {
    return router_.Answer(Method::kInferenceQuery, context, request, reply,
                          [&](const wire::Fragments& message) -> absl::StatusOr<Bytes> {
                            Request parsed;
                            ADAPTPOOL_RETURN_IF_ERROR(wire::ParseRequest(message, parsed));
                            return answer(parsed);
                          });
  }

  bool is_ready() const { return !router_.backend().admission.draining(); }

  CallRouter& router_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(CallRouter& router) {
  return std::make_unique<InferenceService>(router);
}

}  // namespace adaptpool::server
