#include "proto/codec/message_io.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/support/slice.h>

#include "proto/codec/parser.h"

namespace adaptpool::wire {

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

absl::Status Parse(const Fragments& bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromString(bytes.ToString())) return absl::OkStatus();
  return absl::InternalError("the server's reply is malformed");
}

absl::Status ParseRequest(const Fragments& bytes, google::protobuf::Message& message) {
  return Parser(UnknownFields::kRefuse).Parse(Reader(bytes), message);
}

// Health's own messages would clash with the copy in any program that has one. These two of
// Protobuf's are the same on the wire.

grpc::ByteBuffer EncodeHealthRequest() { return Serialize(google::protobuf::StringValue()); }

bool IsServing(const Fragments& response) {
  constexpr int kServing = 1;
  google::protobuf::Int32Value status;
  return Parse(response, status).ok() && status.value() == kServing;
}

}  // namespace adaptpool::wire
