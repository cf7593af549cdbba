// The client's side of grpc.health.v1.Health/Check. It is not generated code, which would clash
// with the copy in any program that has its own.

#ifndef ADAPTPOOL_PROTO_CODEC_HEALTH_H_
#define ADAPTPOOL_PROTO_CODEC_HEALTH_H_

#include <grpcpp/support/byte_buffer.h>

#include "proto/codec/fragments.h"

namespace adaptpool::wire {

// Asks about the server as a whole.
grpc::ByteBuffer EncodeHealthRequest();

bool IsServing(const Fragments& response);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_HEALTH_H_
