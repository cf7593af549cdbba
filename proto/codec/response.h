// Writes and reads the responses that hold results, without copying tensors.

#ifndef ADAPTPOOL_PROTO_CODEC_RESPONSE_H_
#define ADAPTPOOL_PROTO_CODEC_RESPONSE_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "adaptpool/tensor.h"
#include "proto/wire/fragments.h"

namespace adaptpool::wire {

// A PoolResponse to encode: `outputs[i]` holds the result of `plans[i]`. Everything is borrowed,
// and only the memory behind `outputs` beyond the encoder's return.
struct ResponseView {
  std::span<const Plan> plans;
  std::span<const OutputBuffers> outputs;
  std::string_view name;
  // Write the elements as `values`. The encoder then allocates ValuesBytes(plans).
  bool use_values = false;
};

// If `status` is an error, only the response's name is written.
struct BatchItemView {
  absl::Status status;
  ResponseView response;
};

// At most one of its first four fields is set. `plans` and `name` make its response.
struct MemoryResponseView {
  absl::Status status;
  std::string_view token;
  int64_t needed_output_bytes = 0;
  std::span<const Plan> plans;
  std::string_view name;
};

// The bytes of the plans' results as `values`. Saturates at INT64_MAX.
int64_t ValuesBytes(std::span<const Plan> plans);

// INVALID_ARGUMENT if the response uses `values`, and a double would round one of its elements.
absl::Status CheckValuesAreExact(const ResponseView& response);

// The tensors of one message must not exceed kMaxReplyBytes. Those of a few KiB are copied.
grpc::ByteBuffer EncodeResponse(const ResponseView& response, Owner owner);
grpc::ByteBuffer EncodeBatchResponse(std::span<const BatchItemView> items, Owner owner);
grpc::ByteBuffer EncodeStreamResponseHeader(std::span<const Plan> plans, std::string_view name);
grpc::ByteBuffer EncodeStreamResponseChunk(std::span<const std::byte> chunk, Owner owner);
std::string EncodeMemoryResponse(const MemoryResponseView& response);

// The decoded forms point into their message.

struct ResponseTensor {
  TensorInfo info;
  Fragments data;
};

// In the order of kResultFields.
using ResponseResult = std::vector<ResponseTensor>;

struct Response {
  std::vector<ResponseResult> results;
  std::string name;
};

struct BatchItem {
  absl::Status status;
  Response response;
};

// A header, or else a chunk.
struct StreamResponse {
  std::optional<Response> header;
  Fragments chunk;
};

struct MemoryResponse {
  absl::Status status;
  std::string token;
  int64_t needed_output_bytes = 0;
  std::optional<Response> response;
};

// These read the replies to requests that used `data`. They skip unknown fields, which a newer
// server may send, and leave sizes for the caller to check. Malformed bytes are INTERNAL.
absl::StatusOr<Response> DecodeResponse(const Fragments& bytes);
absl::StatusOr<std::vector<BatchItem>> DecodeBatchResponse(const Fragments& bytes);
absl::StatusOr<StreamResponse> DecodeStreamResponse(const Fragments& bytes);
absl::StatusOr<MemoryResponse> DecodeMemoryResponse(const Fragments& bytes);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_RESPONSE_H_
