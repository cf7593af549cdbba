#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"
#include "server/jobs/job.h"
#include "server/rpc/grpc_call.h"

namespace adaptpool::server {
namespace {

// Pool and PoolBatch. A Pool is a batch of one, whose item's error is the call's.
class UnaryCall final : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

 private:
  bool is_batch() { return record().method == Method::kPoolBatch; }

  void OnMessage(std::optional<wire::Message> message) override {
    if (!message) return End(absl::InvalidArgumentError("the call has no request message"));
    message_ = *std::move(message);
    ExpectMessages(std::ssize(message_.bytes()));
    // Decoding takes at most about an element's work for each byte.
    const SizeClass decoding = SizeClassOf(std::ssize(message_.bytes()));
    Schedule(decoding, [this, decoding] {
      ADAPTPOOL_RETURN_IF_ERROR(Decode());
      const SizeClass pooling = SizeClassOf(job_->work());
      if (pooling <= decoding) return RunAndReply();
      Schedule(pooling, [this] { return RunAndReply(); });
      return absl::OkStatus();
    });
  }

  absl::Status Decode() {
    if (is_batch()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(requests_, wire::DecodeBatchRequest(message_.bytes()));
    } else {
      record().name = requests_.emplace_back(wire::DecodeRequest(message_.bytes())).name;
    }
    int64_t input_bytes = std::ssize(message_.bytes());
    for (wire::Request& request : requests_) {
      const wire::RequestTensor& input = request.input;
      input_bytes += std::ssize(input.converted);
      if (request.status.ok()) {
        request.status = job_->Add(input.info, request.specs, input.data.spans(),
                                   input.uses_values ? wire::ValuesBytes : nullptr);
      }
      if (request.status.ok()) continue;
      if (!is_batch()) return request.status;
      if (record().failed_items++ == 0) {
        record().name = request.name;
        record().first_item_status = request.status;
      }
    }
    return job_->Reserve(input_bytes);
  }

  absl::Status RunAndReply() {
    ADAPTPOOL_RETURN_IF_ERROR(job_->Run());
    grpc::ByteBuffer reply = Encode();
    const bool small = reply.Length() <= Admission::kSmallJobBytes;
    if (!small) reply_owner_ = job_->outputs_owner();
    job_.reset();
    requests_.clear();
    message_ = {};
    small ? WriteAndEnd(reply) : Write(reply);
    return absl::OkStatus();
  }

  grpc::ByteBuffer Encode() {
    std::vector<wire::BatchItemView> items;
    items.reserve(requests_.size());
    for (size_t added = 0; const wire::Request& request : requests_) {
      items.push_back(
          {request.status, {.name = request.name, .use_values = request.input.uses_values}});
      if (!request.status.ok()) continue;
      items.back().response.plans = job_->plans(added);
      items.back().response.outputs = job_->outputs(added++);
    }
    return is_batch() ? wire::EncodeBatchResponse(items, job_->outputs_owner())
                      : wire::EncodeResponse(items.front().response, job_->outputs_owner());
  }

  void OnWritten() override {
    reply_owner_.reset();
    End(absl::OkStatus());
  }

  wire::Message message_;
  std::vector<wire::Request> requests_;
  std::unique_ptr<Job> job_ =
      std::make_unique<Job>(admission(), run_options(), wire::kMaxReplyBytes);
  // Holds the reply's share of the budget until it has been written.
  wire::Owner reply_owner_;
};

}  // namespace

GrpcCall* StartUnaryCall(Method method, GrpcCall::Shared& shared,
                         grpc::CallbackServerContext& context) {
  return GrpcCall::Start(std::make_shared<UnaryCall>(method, shared, context));
}

}  // namespace adaptpool::server
