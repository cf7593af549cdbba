// Reads and writes the requests that pool, without copying tensors.
//
// Malformed bytes and unknown fields are INVALID_ARGUMENT, and a message above a limit of
// limits.h is RESOURCE_EXHAUSTED. Whether the specs suit the input is left to CreatePlans.

#ifndef ADAPTPOOL_PROTO_CODEC_REQUEST_H_
#define ADAPTPOOL_PROTO_CODEC_REQUEST_H_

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
#include "adaptpool/buffer.h"
#include "adaptpool/file.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"
#include "proto/wire/fragments.h"

namespace adaptpool::wire {

// A valid dtype and shape, and exactly their bytes; no bytes in a stream's header.
struct RequestTensor {
  TensorInfo info;
  Fragments data;
  // It came as `values`, so the reply must use them. `data` then points into `converted`.
  bool uses_values = false;
  Buffer converted;
};

// A decoded PoolRequest. It may be moved, but must not outlive its message.
struct Request {
  // If this is an error, only `name` is meaningful. It is set whenever it could be read.
  absl::Status status;
  std::string name;
  RequestTensor input;
  std::optional<File> file;  // In place of `input`.
  std::vector<Spec> specs;
};

// A decoded PoolStreamRequest: a header, whose status is OK, or else a chunk.
struct StreamRequest {
  std::optional<Request> header;
  Fragments chunk;
};

struct SharedBytes {
  std::string token;
  int64_t offset = 0;
  int64_t size = 0;

  bool operator==(const SharedBytes&) const = default;
};

// A decoded MemoryRequest, in one of its three forms. It borrows nothing.
struct MemoryRequest {
  bool attach = false;
  std::optional<Request> header;
  SharedBytes outputs;
  SharedBytes input;
};

Request DecodeRequest(const Fragments& bytes);

// A bad item has its own status. An error here is the batch's own, such as too many items.
absl::StatusOr<std::vector<Request>> DecodeBatchRequest(const Fragments& bytes);

// `name`, if given, gets a header's name even when the header is bad.
absl::StatusOr<StreamRequest> DecodeStreamRequest(const Fragments& bytes,
                                                  std::string* name = nullptr);
absl::StatusOr<MemoryRequest> DecodeMemoryRequest(const Fragments& bytes, std::string* name);

// A PoolRequest to encode. Everything is borrowed, and only `data` beyond the encoder's return.
struct RequestView {
  const TensorInfo* input = nullptr;
  std::span<const std::byte> data;
  std::span<const Spec> specs;
  std::string_view name;
  const File* file = nullptr;  // In place of `input` and `data`.
};

// What a request adds to a message, in the units of the server's message limit and of limits.h.
struct RequestSize {
  // With room for the framing of a batch's item or a stream's header.
  int64_t bytes = 0;
  int64_t list_entries = 0;
};

// Whether `text` can travel as a File's name or member.
bool IsValidName(const std::string& text);

RequestSize MeasureRequest(const RequestView& request);

grpc::ByteBuffer EncodeRequest(const RequestView& request, Owner owner);
grpc::ByteBuffer EncodeBatchRequest(std::span<const RequestView> requests, Owner owner);
// Leaves out `request.data`.
grpc::ByteBuffer EncodeStreamRequestHeader(const RequestView& request);
grpc::ByteBuffer EncodeStreamRequestChunk(std::span<const std::byte> chunk, Owner owner);

// The forms of a MemoryRequest. A header leaves out `request.data`.
std::string EncodeMemoryAttach();
std::string EncodeMemoryHeader(const RequestView& request, const SharedBytes& outputs,
                               const SharedBytes& input);
std::string EncodeMemoryPiece(const SharedBytes& input);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_REQUEST_H_
