// Between Explain's messages and the engine's types.

#ifndef ADAPTPOOL_PROTO_CODEC_EXPLANATION_H_
#define ADAPTPOOL_PROTO_CODEC_EXPLANATION_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/explain.h"
#include "proto/codec/fragments.h"

namespace adaptpool::wire {

grpc::ByteBuffer EncodeExplainRequest(std::span<const int64_t> input_size,
                                      std::span<const int64_t> output_size);

grpc::ByteBuffer EncodeExplainResponse(std::span<const AxisExplanation> axes);
absl::StatusOr<std::vector<AxisExplanation>> DecodeExplainResponse(const Fragments& message);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_EXPLANATION_H_
