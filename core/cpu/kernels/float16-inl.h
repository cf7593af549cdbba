// Conversions between float32 lanes and the 16-bit floats.
//
// They work around Highway 1.0.3, whose bfloat16 demotion truncates and whose float16 emulation
// mishandles inf and NaN.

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

// Each lane is below 2^16.
HWY_INLINE void StoreBits16(Vec<uint32_t> bits, std::byte* to) {
  const hn::Rebind<uint16_t, Tag<uint32_t>> d16;
  StoreBytes(hn::DemoteTo(d16, hn::BitCast(Tag<int32_t>(), bits)), d16, to);
}

// Drops the low `kBits` bits, rounding to nearest even.
template <int kBits>
HWY_INLINE Vec<uint32_t> RoundOff(Vec<uint32_t> bits) {
  const Tag<uint32_t> d;
  const auto odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(d, 1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, hn::Set(d, (1U << (kBits - 1)) - 1)), odd));
}

HWY_INLINE Vec<float> LoadBFloat16(const std::byte* from) {
  return hn::BitCast(Tag<float>(), LoadHighHalves(from));
}

// The low half of a NaN must be zero, as it is for one that was loaded or made canonical.
HWY_INLINE void StoreBFloat16(Vec<float> v, std::byte* to) {
  StoreBits16(RoundOff<16>(hn::BitCast(Tag<uint32_t>(), v)), to);
}

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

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

HWY_INLINE void StoreFloat16(Vec<float> v, std::byte* to) {
  const hn::Rebind<hwy::float16_t, Tag<float>> d16;
  StoreBytes(hn::DemoteTo(d16, v), d16, to);
}

#else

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

HWY_INLINE void StoreFloat16(Vec<float> v, std::byte* to) {
  const Tag<float> df;
  const Tag<uint32_t> du;
  const auto magnitude = hn::Abs(v);
  const auto bits = hn::BitCast(du, magnitude);
  // 2^16, like all that rounds to it, gives the bits of inf.
  const auto capped = hn::BitCast(du, hn::Min(magnitude, hn::Set(df, 0x1p16F)));
  const auto normal = RoundOff<13>(hn::Sub(capped, hn::Set(du, 112U << 23)));
  // The step of float32 at 0.5 is that of a subnormal float16, so this addition does the rounding.
  const auto subnormal =
      hn::And(hn::BitCast(du, hn::Add(magnitude, hn::Set(df, 0.5F))), hn::Set(du, 0x7FF));
  const auto special = hn::And(hn::ShiftRight<13>(bits), hn::Set(du, 0x7FFF));
  const auto tiny = hn::RebindMask(du, hn::Lt(magnitude, hn::Set(df, 0x1p-14F)));
  const auto result = hn::IfThenElse(hn::RebindMask(du, hn::IsFinite(v)),
                                     hn::IfThenElse(tiny, subnormal, normal), special);
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(du, v)), hn::Set(du, 0x8000));
  StoreBits16(hn::Or(result, sign), to);
}

#endif

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
