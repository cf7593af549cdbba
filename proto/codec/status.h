#ifndef ADAPTPOOL_PROTO_CODEC_STATUS_H_
#define ADAPTPOOL_PROTO_CODEC_STATUS_H_

#include <grpcpp/support/status.h>

#include <string>

#include "absl/status/status.h"

namespace adaptpool::wire {

// The status's message as it may be sent. A long one is cut, since gRPC clients refuse more than
// 8 KiB of metadata and would report that instead of the error.
std::string MessageToSend(const absl::Status& status);

// For an error that quotes tensor data: `message` says the same without it, and is never sent.
absl::Status WithMessageToLog(absl::Status status, const std::string& message);

// The status's message as it may be logged.
std::string MessageToLog(const absl::Status& status);

grpc::Status ToGrpcStatus(const absl::Status& status);
absl::Status FromGrpcStatus(const grpc::Status& status);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_STATUS_H_
