// The protocol's messages over HTTP: JSON, which binary tensors may follow.

#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_JSON_MESSAGES_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_JSON_MESSAGES_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "server/inference/codec/infer_request.h"
#include "server/jobs/job.h"

namespace adaptpool::server {

// `request` already has its model. After an error, it has its id if that could be read.
absl::Status DecodeJsonRequest(std::string_view json, std::span<const std::byte> binary,
                               InferRequest& request);

// The bytes of the binary outputs are to follow it, in order. It can take far longer than the
// pooling, so it too yields, and stops at a cancellation.
absl::StatusOr<std::string> EncodeJsonReply(const InferRequest& request, const Job& job,
                                            const RunOptions& options);

std::string EncodeJsonError(const absl::Status& error);
std::string EncodeJson(const inference::ServerMetadataResponse& metadata);
std::string EncodeJson(const inference::ModelMetadataResponse& metadata);
// As Triton's extension for model repositories lists them.
std::string EncodeJsonModelIndex();

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_JSON_MESSAGES_H_
