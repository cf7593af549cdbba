#include "proto/codec/status.h"

#include "absl/strings/cord.h"
#include "proto/wire/utf8.h"

namespace adaptpool::wire {
namespace {

constexpr char kMessageToSendKey[] = "adaptpool/message-to-send";

}  // namespace

std::string MessageToSend(const absl::Status& status) {
  // Percent-encoding can triple this on the wire.
  constexpr size_t kMaxMessageBytes = 2000;
  const auto replacement = status.GetPayload(kMessageToSendKey);
  const auto message = replacement ? std::string(*replacement) : std::string(status.message());
  return ToUtf8(message, kMaxMessageBytes) + (message.size() > kMaxMessageBytes ? "..." : "");
}

absl::Status WithMessageToSend(absl::Status status, const std::string& message) {
  status.SetPayload(kMessageToSendKey, absl::Cord(message));
  return status;
}

// Both libraries use the canonical codes.

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), MessageToSend(status)};
}

absl::Status FromGrpcStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace adaptpool::wire
