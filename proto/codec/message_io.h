// Moves the messages that have no tensor in and out of a raw call.

#ifndef ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_
#define ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/explain.h"
#include "proto/wire/fragments.h"

namespace adaptpool::wire {

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);

// For a reply. INTERNAL if the bytes are malformed.
absl::Status Parse(const Fragments& bytes, google::protobuf::MessageLite& message);

// Refuses unknown fields, and a message above a limit of limits.h.
absl::Status ParseRequest(const Fragments& bytes, google::protobuf::Message& message);

grpc::ByteBuffer EncodeExplainRequest(std::span<const int64_t> input_size,
                                      std::span<const int64_t> output_size);

grpc::ByteBuffer EncodeExplainResponse(std::span<const AxisExplanation> axes);
absl::StatusOr<std::vector<AxisExplanation>> DecodeExplainResponse(const Fragments& message);

// The client's side of grpc.health.v1.Health/Check, for the server as a whole.
grpc::ByteBuffer EncodeHealthRequest();
bool IsServing(const Fragments& response);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_
