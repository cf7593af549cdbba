// The protocol's datatypes, and their elements as text.

#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_ELEMENTS_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_ELEMENTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "adaptpool/dtype.h"

namespace adaptpool::server {

// The most that AppendElement adds.
inline constexpr int64_t kMaxElementChars = 26;

// Such as "FP32". BOOL is read as uint8.
const char* DatatypeName(DType dtype);
std::optional<DType> ParseDatatype(const std::string& name);

// Reads a number, true, false, NaN or Infinity. False if it is none, or `dtype` cannot hold it.
[[nodiscard]] bool ParseElement(std::string_view text, DType dtype, std::byte* element);

// Writes JSON that reads back as the same value. That has no NaN or infinity, so those are strings.
void AppendElement(DType dtype, const std::byte* element, std::string& json);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_ELEMENTS_H_
