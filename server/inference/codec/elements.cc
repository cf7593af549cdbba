#include "server/inference/codec/elements.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <iterator>
#include <system_error>
#include <utility>

namespace adaptpool::server {
namespace {

constexpr std::pair<DType, const char*> kDatatypes[] = {
    {DType::kFloat32, "FP32"},  {DType::kFloat64, "FP64"},  {DType::kFloat16, "FP16"},
    {DType::kBFloat16, "BF16"}, {DType::kInt8, "INT8"},     {DType::kInt16, "INT16"},
    {DType::kInt32, "INT32"},   {DType::kInt64, "INT64"},   {DType::kUInt8, "UINT8"},
    {DType::kUInt16, "UINT16"}, {DType::kUInt32, "UINT32"}, {DType::kUInt64, "UINT64"},
    {DType::kUInt8, "BOOL"},
};

template <typename Number>
bool ParseWhole(std::string_view text, void* number) {
  Number parsed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), parsed);
  if (error != std::errc() || end != text.data() + text.size()) return false;
  std::memcpy(number, &parsed, sizeof parsed);
  return true;
}

template <typename Number>
Number LoadUnaligned(const std::byte* element) {
  Number number = 0;
  std::memcpy(&number, element, sizeof number);
  return number;
}

void AppendNumber(auto number, std::string& json) {
  char digits[kMaxElementChars];
  json.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

}  // namespace

const char* DatatypeName(DType dtype) {
  for (const auto& [known, name] : kDatatypes) {
    if (known == dtype) return name;
  }
  return "";
}

std::optional<DType> ParseDatatype(const std::string& name) {
  for (const auto& [dtype, known] : kDatatypes) {
    if (known == name) return dtype;
  }
  return std::nullopt;
}

bool ParseElement(std::string_view text, DType dtype, std::byte* element) {
  // A double would round the integers, and round a float twice.
  if ((dtype == DType::kFloat32 && ParseWhole<float>(text, element)) ||
      (dtype == DType::kInt64 && ParseWhole<int64_t>(text, element)) ||
      (dtype == DType::kUInt64 && ParseWhole<uint64_t>(text, element))) {
    return true;
  }
  if (text == "true" || text == "false") return StoreFromDouble(dtype, text == "true", element);
  double value = 0;
  if (!ParseWhole<double>(text, &value)) return false;
  if (!IsFloat(dtype) && std::abs(value) >= 0x1p53) return false;
  return StoreFromDouble(dtype, value, element) &&
         std::isinf(LoadAsDouble(dtype, element)) == std::isinf(value);
}

void AppendElement(DType dtype, const std::byte* element, std::string& json) {
  if (dtype == DType::kInt64) return AppendNumber(LoadUnaligned<int64_t>(element), json);
  if (dtype == DType::kUInt64) return AppendNumber(LoadUnaligned<uint64_t>(element), json);
  const double value = LoadAsDouble(dtype, element);
  if (!IsFloat(dtype)) return AppendNumber(static_cast<int64_t>(value), json);
  if (!std::isfinite(value)) {
    json += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
    return;
  }
  const size_t start = json.size();
  if (dtype == DType::kFloat64) {
    AppendNumber(value, json);
  } else {
    AppendNumber(static_cast<float>(value), json);
  }
  // A reader would take it for an integer, which has no -0 and may overflow.
  if (json.find_first_of(".e", start) == std::string::npos) json += ".0";
}

}  // namespace adaptpool::server
