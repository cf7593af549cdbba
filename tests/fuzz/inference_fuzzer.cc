// Takes any bytes as a request of the Open Inference Protocol, in JSON and in Protobuf, and pools
// what decodes. Each reply, and each error, must be something that a client can parse.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "adaptpool/status_macros.h"
#include "nlohmann/json.hpp"
#include "server/inference/codec/json_messages.h"
#include "server/inference/codec/protobuf_messages.h"
#include "tests/proto/codec/message_bytes.h"

namespace adaptpool::server {
namespace {

absl::Status PoolRequest(const InferRequest& request, Job& job) {
  ADAPTPOOL_RETURN_IF_ERROR(AddToJob(request, job));
  if (job.has_files()) return absl::NotFoundError("there is no source");
  ADAPTPOOL_RETURN_IF_ERROR(job.Reserve(0));
  return job.Run();
}

// The JSON ends at the first NUL, which it cannot hold, and the rest is binary.
void FuzzJson(uint8_t choice, std::string_view body, Admission& admission) {
  const std::string_view json = body.substr(0, body.find('\0'));
  const auto binary =
      std::as_bytes(std::span(body)).subspan(std::min(json.size() + 1, body.size()));
  InferRequest request = {.model = {.name = "model",
                                    .adaptive = choice % 2 == 0,
                                    .reduction = static_cast<Reduction>(choice / 2 % 4),
                                    .axes = choice / 8 % 3 + 1}};
  Job job(admission, {});
  absl::Status status = DecodeJsonRequest(json, binary, request);
  if (status.ok()) status = PoolRequest(request, job);
  const std::string reply =
      status.ok() ? EncodeJsonReply(request, job, {}).value() : EncodeJsonError(status);
  if (!nlohmann::json::accept(reply)) std::abort();
}

void FuzzProtobuf(size_t fragment_bytes, const std::string& bytes, Admission& admission) {
  const test::Scattered message(bytes, fragment_bytes);
  InferRequest request;
  Job job(admission, {});
  if (!DecodeProtobufRequest(message.fragments(), request).ok()) return;
  if (!inference::ModelInferRequest().ParseFromString(bytes)) std::abort();
  if (!PoolRequest(request, job).ok()) return;
  const wire::Message encoded(EncodeProtobufReply(request, job));
  inference::ModelInferResponse reply;
  if (!reply.ParseFromString(encoded.bytes().ToString()) ||
      reply.raw_output_contents_size() != std::ssize(request.outputs)) {
    std::abort();
  }
}

}  // namespace
}  // namespace adaptpool::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace server = adaptpool::server;
  if (size == 0) return 0;
  server::Admission admission({.memory_budget = server::kMiB, .max_work = 100'000});
  const std::string bytes(data + 1, data + size);
  server::FuzzJson(data[0], bytes, admission);
  server::FuzzProtobuf(data[0] + size_t{1}, bytes, admission);
  return 0;
}
