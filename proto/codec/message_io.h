// Moves a generated message with no tensor, such as GetInfoResponse, in and out of a raw call.

#ifndef ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_
#define ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "proto/codec/fragments.h"

namespace adaptpool::wire {

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);

// For a reply. INTERNAL if the bytes are malformed.
absl::Status Parse(const Fragments& bytes, google::protobuf::MessageLite& message);

// Refuses unknown fields, and a message above a limit of limits.h.
absl::Status ParseRequest(const Fragments& bytes, google::protobuf::Message& message);

// The client's side of grpc.health.v1.Health/Check, for the server as a whole.
grpc::ByteBuffer EncodeHealthRequest();
bool IsServing(const Fragments& response);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_
