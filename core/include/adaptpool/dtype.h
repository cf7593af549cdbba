#ifndef ADAPTPOOL_DTYPE_H_
#define ADAPTPOOL_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace adaptpool {

// The type of a tensor's elements, which are stored little-endian.
enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
};

inline constexpr DType kAllDTypes[] = {
    DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16,
    DType::kInt8,    DType::kInt16,   DType::kInt32,   DType::kInt64,
    DType::kUInt8,   DType::kUInt16,  DType::kUInt32,  DType::kUInt64,
};

// Bytes per element.
int64_t SizeOf(DType dtype);

bool IsFloat(DType dtype);
bool IsUnsigned(DType dtype);

// NumPy's name for the type, such as "float32". The result is NUL-terminated.
const char* DTypeName(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

// Reads the element at `element`, which may have any alignment. Integers past 2^53 are rounded.
double LoadAsDouble(DType dtype, const std::byte* element);

// Writes `value` at `element`, rounding a float to nearest even. Returns false, and writes nothing,
// if `dtype` is an integer type that cannot hold `value` exactly.
[[nodiscard]] bool StoreFromDouble(DType dtype, double value, std::byte* element);

}  // namespace adaptpool

#endif  // ADAPTPOOL_DTYPE_H_
