#include "proto/codec/message_io.h"

#include <grpcpp/support/slice.h>

#include "proto/codec/reader.h"
#include "proto/codec/request_fields.h"

namespace adaptpool::wire {

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

absl::Status Parse(const Fragments& bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromString(Reader(bytes).ToString())) return absl::OkStatus();
  return absl::InternalError("the server's reply is malformed");
}

absl::Status CheckGetInfoRequest(const Fragments& message) {
  Reader reader(message);
  if (Field field; reader.ReadField(field)) return UnknownFieldError({}, field);
  return CheckWellFormed({}, reader);
}

}  // namespace adaptpool::wire
