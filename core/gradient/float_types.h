// How the elements of each float dtype are held and added. A compiler can vectorize these.

#ifndef ADAPTPOOL_CORE_GRADIENT_FLOAT_TYPES_H_
#define ADAPTPOOL_CORE_GRADIENT_FLOAT_TYPES_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "adaptpool/dtype.h"

namespace adaptpool::internal {

template <typename T>
struct Plain {
  using Stored = T;
  using Wide = T;
  static T Load(T element) { return element; }
  static T Store(T value) { return value; }
};

// Drops the low `kBits` bits, rounding to nearest even.
template <int kBits>
uint32_t RoundOffBits(uint32_t bits) {
  return (bits + (1U << (kBits - 1)) - 1 + (bits >> kBits & 1)) >> kBits;
}

struct BrainFloat {
  using Stored = uint16_t;
  using Wide = float;
  static float Load(uint16_t element) { return std::bit_cast<float>(uint32_t{element} << 16); }
  // The low half of a NaN is zero, since it came from a Load or from the CPU.
  static uint16_t Store(float value) {
    return static_cast<uint16_t>(RoundOffBits<16>(std::bit_cast<uint32_t>(value)));
  }
};

struct HalfFloat {
  using Stored = uint16_t;
  using Wide = float;

  static float Load(uint16_t element) {
    // Multiplying moves the exponent to float32's bias, and normalizes a subnormal on the way.
    const float magnitude = std::bit_cast<float>((element & 0x7FFFU) << 13) * 0x1p112F;
    const uint32_t top_exponent = magnitude >= 0x1p16F ? 0x7F800000 : 0;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | top_exponent |
                                (element & 0x8000U) << 16);
  }

  static uint16_t Store(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    const uint32_t normal = std::min(RoundOffBits<13>(magnitude - (112U << 23)), 0x7C00U);
    // The step of float32 at 0.5 is that of a subnormal float16, so this addition does the
    // rounding.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
    const uint32_t number = magnitude < (113U << 23) ? subnormal : normal;
    return static_cast<uint16_t>((magnitude > 0x7F800000 ? 0x7E00 : number) |
                                 (bits >> 16 & 0x8000));
  }
};

// Calls `visit` with the type for a float dtype.
template <class Visit>
auto WithFloatType(DType dtype, Visit visit) {
  if (dtype == DType::kFloat32) return visit(Plain<float>());
  if (dtype == DType::kFloat64) return visit(Plain<double>());
  return dtype == DType::kFloat16 ? visit(HalfFloat()) : visit(BrainFloat());
}

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_GRADIENT_FLOAT_TYPES_H_
