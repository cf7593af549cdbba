// Reads ModelInferRequest and writes ModelInferResponse, without copying raw tensors.

#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_PROTOBUF_MESSAGES_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_PROTOBUF_MESSAGES_H_

#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "proto/wire/fragments.h"
#include "server/inference/codec/infer_request.h"
#include "server/jobs/job.h"

namespace adaptpool::server {

// After an error, `request` has its id if that could be read.
absl::Status DecodeProtobufRequest(const wire::Fragments& bytes, InferRequest& request);

// The reply keeps the job's outputs alive.
grpc::ByteBuffer EncodeProtobufReply(const InferRequest& request, const Job& job);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_PROTOBUF_MESSAGES_H_
