// Moves a generated message, such as GetInfoResponse, in and out of a raw call. It copies.

#ifndef ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_
#define ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "proto/codec/fragments.h"

namespace adaptpool::wire {

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);

// INTERNAL if the bytes are malformed.
absl::Status Parse(const Fragments& bytes, google::protobuf::MessageLite& message);

// INVALID_ARGUMENT unless `message` is a GetInfoRequest as this version knows it: with no fields.
absl::Status CheckGetInfoRequest(const Fragments& message);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_MESSAGE_IO_H_
