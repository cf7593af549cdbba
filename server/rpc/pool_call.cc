#include <memory>
#include <vector>

#include "adaptpool/status_macros.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"
#include "server/rpc/unary_call.h"

namespace adaptpool::server {
namespace {

// Pool and PoolBatch. A Pool is a batch of one, whose item's error is the call's.
class PoolCall final : public UnaryCall {
 public:
  using UnaryCall::UnaryCall;

 private:
  bool is_batch() { return record().method == Method::kPoolBatch; }

  absl::StatusOr<int64_t> Decode(const wire::Fragments& message, Job& job) override {
    if (is_batch()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(requests_, wire::DecodeBatchRequest(message));
    } else {
      record().name = requests_.emplace_back(wire::DecodeRequest(message)).name;
    }
    int64_t converted_bytes = 0;
    for (wire::Request& request : requests_) {
      const wire::RequestTensor& input = request.input;
      converted_bytes += std::ssize(input.converted);
      if (request.file) {
        job.AddFile({*std::move(request.file), std::move(request.specs)});
      } else if (request.status.ok()) {
        request.status = job.Add(input.info, request.specs, input.data.spans(),
                                 input.uses_values ? wire::ValuesBytes : nullptr);
      }
      ADAPTPOOL_RETURN_IF_ERROR(Settle(request.name, request.status));
    }
    return converted_bytes;
  }

  absl::StatusOr<grpc::ByteBuffer> Encode(const Job& job) override {
    const std::vector<wire::Request> requests = std::move(requests_);
    std::vector<wire::BatchItemView> items;
    items.reserve(requests.size());
    for (size_t added = 0; const wire::Request& request : requests) {
      items.push_back(
          {request.status, {.name = request.name, .use_values = request.input.uses_values}});
      if (!request.status.ok()) continue;
      auto& [status, response] = items.back();
      status = job.status(added);
      response.plans = job.plans(added);
      response.outputs = job.outputs(added++);
      if (status.ok()) status = wire::CheckValuesAreExact(response);
      ADAPTPOOL_RETURN_IF_ERROR(Settle(request.name, status));
    }
    return is_batch() ? wire::EncodeBatchResponse(items, job.outputs_owner())
                      : wire::EncodeResponse(items.front().response, job.outputs_owner());
  }

  // What an item's status means for the call.
  absl::Status Settle(const std::string& name, const absl::Status& status) {
    if (!is_batch()) return status;
    if (!status.ok() && record().failed_items++ == 0) {
      record().name = name;
      record().first_item_status = status;
    }
    return absl::OkStatus();
  }

  std::vector<wire::Request> requests_;
};

}  // namespace

GrpcCall* StartPoolCall(Method method, GrpcCall::Shared& shared,
                        grpc::CallbackServerContext& context) {
  return GrpcCall::Start(std::make_shared<PoolCall>(method, shared, context));
}

}  // namespace adaptpool::server
