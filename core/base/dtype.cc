#include "adaptpool/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

namespace adaptpool {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are little-endian");

template <typename T>
T LoadUnaligned(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof(T));
  return value;
}

template <typename T>
struct Builtin {
  static double Load(const std::byte* element) {
    return static_cast<double>(LoadUnaligned<T>(element));
  }

  static bool Store(double value, std::byte* element) {
    if constexpr (std::is_integral_v<T>) {
      const double end = std::ldexp(1.0, std::numeric_limits<T>::digits);
      const bool in_range = value >= (std::is_signed_v<T> ? -end : 0) && value < end;
      if (!in_range || value != std::trunc(value)) return false;
    }
    const auto narrow = static_cast<T>(value);
    std::memcpy(element, &narrow, sizeof(T));
    return true;
  }
};

// A 16-bit IEEE-style float with `kFraction` bits of fraction.
template <int kFraction>
struct Half {
  static constexpr int kSign = 0x8000;
  static constexpr int kInfinity = kSign - (1 << kFraction);
  // The exponent of the least step, which is that of the subnormals.
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFraction)) - kFraction;

  static double Load(const std::byte* element) {
    const int bits = LoadUnaligned<uint16_t>(element);
    const int magnitude = bits & (kSign - 1);
    const int shift = std::max((magnitude >> kFraction) - 1, 0);
    double value = std::ldexp(magnitude - (shift << kFraction), kLeastExponent + shift);
    if (magnitude == kInfinity) value = std::numeric_limits<double>::infinity();
    if (magnitude > kInfinity) value = std::numeric_limits<double>::quiet_NaN();
    return (bits & kSign) != 0 ? -value : value;
  }

  static bool Store(double value, std::byte* element) {
    int magnitude = std::isnan(value) ? kInfinity | (1 << (kFraction - 1)) : kInfinity;
    if (std::isfinite(value)) {
      const int shift =
          value == 0 ? 0 : std::max(std::ilogb(value) - kFraction - kLeastExponent, 0);
      const double steps = std::nearbyint(std::ldexp(std::abs(value), -kLeastExponent - shift));
      magnitude = std::min((shift << kFraction) + static_cast<int>(steps), kInfinity);
    }
    const auto bits = static_cast<uint16_t>(magnitude | (std::signbit(value) ? kSign : 0));
    std::memcpy(element, &bits, sizeof(bits));
    return true;
  }
};

struct DTypeTraits {
  const char* name;
  int64_t size;
  double (*load)(const std::byte*);
  bool (*store)(double, std::byte*);
};

template <typename T, class Codec = Builtin<T>>
constexpr DTypeTraits Describe(const char* name) {
  return {name, sizeof(T), Codec::Load, Codec::Store};
}

// In the order of the enum.
constexpr DTypeTraits kDTypeTraits[] = {
    Describe<float>("float32"),
    Describe<double>("float64"),
    Describe<uint16_t, Half<10>>("float16"),
    Describe<uint16_t, Half<7>>("bfloat16"),
    Describe<int8_t>("int8"),
    Describe<int16_t>("int16"),
    Describe<int32_t>("int32"),
    Describe<int64_t>("int64"),
    Describe<uint8_t>("uint8"),
    Describe<uint16_t>("uint16"),
    Describe<uint32_t>("uint32"),
    Describe<uint64_t>("uint64"),
};
static_assert(std::size(kDTypeTraits) == std::size(kAllDTypes));

const DTypeTraits& TraitsOf(DType dtype) { return kDTypeTraits[static_cast<size_t>(dtype)]; }

}  // namespace

int64_t SizeOf(DType dtype) { return TraitsOf(dtype).size; }
bool IsFloat(DType dtype) { return dtype <= DType::kBFloat16; }
bool IsUnsigned(DType dtype) { return dtype >= DType::kUInt8; }

const char* DTypeName(DType dtype) {
  return static_cast<size_t>(dtype) < std::size(kDTypeTraits) ? TraitsOf(dtype).name : "unknown";
}

std::optional<DType> ParseDType(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (name == DTypeName(dtype)) return dtype;
  }
  return std::nullopt;
}

double LoadAsDouble(DType dtype, const std::byte* element) { return TraitsOf(dtype).load(element); }

bool StoreFromDouble(DType dtype, double value, std::byte* element) {
  return TraitsOf(dtype).store(value, element);
}

}  // namespace adaptpool
