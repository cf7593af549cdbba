// Reads the elements of JSON tensors straight from the text. A JSON library would take many times
// their memory, and refuse the bare NaN and Infinity that Python's clients write.

#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_JSON_ARRAYS_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_JSON_ARRAYS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/inference/codec/infer_request.h"

namespace adaptpool::server {

// Of a request's JSON, apart from its arrays of elements and its white space.
inline constexpr int64_t kMaxEnvelopeBytes = 65536;
inline constexpr int kMaxEnvelopeDepth = 8;

struct SplitJson {
  // The text with each tensor's "data" emptied, and with quotes around NaN, Infinity and the long
  // numbers that a JSON library might round. It is held to the limits above, but may be malformed.
  std::string envelope;
  // For each of its bytes, where that one's token starts in the whole text.
  std::vector<size_t> origins;
  // What was taken out, in order, with its brackets.
  std::vector<std::string_view> arrays;
};

absl::StatusOr<SplitJson> SplitOffArrays(std::string_view json);

// Gives `input` its data from one of those, which is flat or nested as the shape is.
absl::Status ReadJsonArray(std::string_view array, InferInput& input);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_JSON_ARRAYS_H_
