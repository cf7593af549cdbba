#ifndef ADAPTPOOL_PROTO_CODEC_STATUS_H_
#define ADAPTPOOL_PROTO_CODEC_STATUS_H_

#include <grpcpp/support/status.h>

#include <string>

#include "absl/status/status.h"

namespace adaptpool::wire {

// The status's message as it may be sent. A long one is cut, since gRPC clients refuse more than
// 8 KiB of metadata and would report that instead of the error.
std::string MessageToSend(const absl::Status& status);

// For an error that should quote tensor data. The client gets `message`, and the log does not.
absl::Status WithMessageToSend(absl::Status status, const std::string& message);

grpc::Status ToGrpcStatus(const absl::Status& status);
absl::Status FromGrpcStatus(const grpc::Status& status);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_STATUS_H_
