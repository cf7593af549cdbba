#include "proto/codec/status.h"

#include <string_view>

#include "absl/strings/cord.h"
#include "proto/codec/utf8.h"

namespace adaptpool::wire {
namespace {

constexpr char kMessageToLogKey[] = "adaptpool/message-to-log";

}  // namespace

std::string MessageToSend(const absl::Status& status) {
  // Percent-encoding can triple this on the wire.
  constexpr size_t kMaxMessageBytes = 2000;
  const std::string_view message(status.message().data(), status.message().size());
  return ToUtf8(message, kMaxMessageBytes) + (message.size() > kMaxMessageBytes ? "..." : "");
}

absl::Status WithMessageToLog(absl::Status status, const std::string& message) {
  status.SetPayload(kMessageToLogKey, absl::Cord(message));
  return status;
}

std::string MessageToLog(const absl::Status& status) {
  const auto message = status.GetPayload(kMessageToLogKey);
  return message ? std::string(*message) : std::string(status.message());
}

// Both libraries use the canonical codes.

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), MessageToSend(status)};
}

absl::Status FromGrpcStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace adaptpool::wire
