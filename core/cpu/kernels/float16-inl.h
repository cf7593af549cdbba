// Conversions between float32 lanes and the 16-bit floats.
//
// Without the instruction, Highway's widening of float16 turns inf and NaN into numbers. Its
// narrowing to bfloat16 changes a NaN's bits, and takes longer.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_FLOAT16_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_FLOAT16_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_FLOAT16_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_FLOAT16_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

HWY_INLINE Vec<uint32_t> LoadBits16(const std::byte* from) {
  const Tag<uint32_t> d;
  return hn::PromoteTo(d, LoadBytes(hn::Rebind<uint16_t, Tag<uint32_t>>(), from));
}

// The same, shifted into the top of each lane.
HWY_INLINE Vec<int32_t> LoadHighHalves(const std::byte* from) {
#if HWY_TARGET == HWY_AVX3
  const auto halves = _mm512_castsi256_si512(LoadBytes(hn::Half<Tag<uint16_t>>(), from).raw);
  const auto places = hn::ShiftLeft<16>(hn::Iota(Tag<int32_t>(), 0));
  return {_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, places.raw, halves)};
#else
  return hn::BitCast(Tag<int32_t>(), hn::ShiftLeft<16>(LoadBits16(from)));
#endif
}

HWY_INLINE Vec<float> LoadBFloat16(const std::byte* from) {
  return hn::BitCast(Tag<float>(), LoadHighHalves(from));
}

// The low half of a NaN must be zero, as it is for one that was loaded or made canonical.
HWY_INLINE void StoreBFloat16(Vec<float> v, std::byte* to) {
  const Tag<uint32_t> d;
  const hn::Rebind<uint16_t, Tag<uint32_t>> d16;
  const auto bits = hn::BitCast(d, v);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(d, 0x7FFF)), odd));
  StoreBytes(hn::DemoteTo(d16, hn::BitCast(Tag<int32_t>(), rounded)), d16, to);
}

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

inline constexpr bool kConvertsFloat16 = true;

HWY_INLINE Vec<float> LoadFloat16(const std::byte* from) {
  return hn::PromoteTo(Tag<float>(), LoadBytes(hn::Rebind<hwy::float16_t, Tag<float>>(), from));
}

// Each lane is below 2^16.
HWY_INLINE Vec<float> Float16FromBits(Vec<uint32_t> bits) {
  std::byte packed[kVectorBytes<float> / 2];
  const hn::Rebind<uint16_t, Tag<uint32_t>> d16;
  StoreBytes(hn::TruncateTo(d16, bits), d16, packed);
  return LoadFloat16(packed);
}

#else

inline constexpr bool kConvertsFloat16 = false;

HWY_INLINE Vec<float> Float16FromBits(Vec<uint32_t> bits) {
  const Tag<float> df;
  const Tag<uint32_t> du;
  const auto sign = hn::ShiftLeft<16>(hn::And(bits, hn::Set(du, 0x8000)));
  // Multiplying moves the exponent to float32's bias, and normalizes a subnormal on the way.
  const auto shifted = hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7FFF)));
  const auto magnitude = hn::Mul(hn::BitCast(df, shifted), hn::Set(df, 0x1p112F));
  const auto top_exponent =
      hn::IfThenElseZero(hn::Ge(magnitude, hn::Set(df, 0x1p16F)), SetBits<float>(0x7F800000));
  return hn::Or(hn::Or(magnitude, top_exponent), hn::BitCast(df, sign));
}

HWY_INLINE Vec<float> LoadFloat16(const std::byte* from) {
  return Float16FromBits(LoadBits16(from));
}

#endif

HWY_INLINE void StoreFloat16(Vec<float> v, std::byte* to) {
  const hn::Rebind<hwy::float16_t, Tag<float>> d16;
  const hn::Rebind<int16_t, Tag<float>> di;
  auto bits = hn::BitCast(di, hn::DemoteTo(d16, v));
  if constexpr (!kConvertsFloat16) {
    // Highway then gives a NaN every bit of its payload, where the usual one has only the first.
    const auto sign = hn::Set(di, INT16_MIN);
    bits = hn::Or(hn::And(bits, sign), hn::Min(hn::AndNot(sign, bits), hn::Set(di, 0x7E00)));
  }
  StoreBytes(bits, di, to);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
