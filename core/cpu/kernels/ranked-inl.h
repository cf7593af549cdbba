// A max with indices of 8- and 16-bit elements, as a plain max: see Kernels::ranked.
//
// A lane holds a key in its top half, which orders as the element does. Below that is the cell's
// *rank*, which falls as its position rises, so that the first of equal values wins. The lowest bit
// is a float's sign, which the key of a zero does not tell.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_RANKED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_RANKED_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_RANKED_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_RANKED_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/float16-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Loads elements with a rank of 0, which RankedFlip turns into the highest.
template <class Element, bool kIsFloat = hwy::IsFloat<typename Element::Lane>()>
struct Ranked {
  using Lane = int32_t;
  static constexpr int64_t kSize = Element::kSize;

  static HWY_INLINE Vec<Lane> Load(const std::byte* from) {
    return kSize == 2 ? LoadHighHalves(from) : hn::ShiftLeft<16>(Element::Load(from));
  }
  static HWY_INLINE Vec<Lane> Top(Vec<Lane> bits) {
    return kSize == 2 ? hn::And(bits, SetBits<Lane>(0xFFFF0000))
                      : hn::ShiftLeft<16>(Element::Top(bits));
  }

  static HWY_INLINE Vec<Lane> ValueOf(Vec<Lane> lanes) { return hn::ShiftRight<16>(lanes); }
  static constexpr int32_t kMostNumber = INT32_MAX;
};

// A NaN of either sign comes above every number.
template <class Element>
struct Ranked<Element, true> {
  using Lane = int32_t;
  static constexpr int64_t kSize = Element::kSize;

  static HWY_INLINE Vec<Lane> Load(const std::byte* from) { return Top(LoadHighHalves(from)); }
  static HWY_INLINE Vec<Lane> Top(Vec<Lane> bits) {
    const auto magnitude = hn::And(bits, SetBits<Lane>(0x7FFF0000));
    const auto is_negative_number = hn::Lt(bits, SetBits<Lane>(0x80000001U + kMostNumber));
    return hn::IfThenElse(is_negative_number, hn::Sub(SetBits<Lane>(1), magnitude), magnitude);
  }

  static HWY_INLINE Vec<float> ValueOf(Vec<Lane> lanes) {
    const auto magnitude = hn::Abs(hn::And(lanes, SetBits<Lane>(0xFFFF0000)));
    return Element::Top(hn::Or(magnitude, hn::ShiftLeft<31>(lanes)));
  }
  static constexpr int32_t kMostNumber = Element::kInfinityBits << 16 | 0xFFFF;
};

// For a pass that reads the input. Cells of one position share the work on their rank.
template <typename T>
struct RankingMax : Max<T> {
  static constexpr bool kTakesPositions = true;

  static HWY_INLINE Vec<T> Marked(Vec<T> value, Vec<T> flip, Vec<T> position) {
    return hn::Xor(value, hn::Sub(flip, hn::Add(position, position)));
  }
};

// For a second pass, which takes its own part of a cell's position off the rank.
template <typename T>
struct RankedMax : Max<T> {
  static constexpr bool kTakesPositions = true;

  static HWY_INLINE Vec<T> Marked(Vec<T> value, Vec<T> /*flip*/, Vec<T> position) {
    return hn::Sub(value, hn::Add(position, position));
  }
};

template <class Element>
bool SplitRanked(Partials results, int64_t count) {
  const Tag<int32_t> d;
  const auto most_number = hn::Set(d, Ranked<Element>::kMostNumber);
  auto most = most_number;
  for (; count > 0; count -= kLanes<int32_t>, results = results + kVectorBytes<int32_t>) {
    auto lanes = LoadBytes(d, results.values);
    if (count < kLanes<int32_t>) lanes = hn::IfThenElseZero(hn::FirstN(d, count), lanes);
    most = hn::Max(most, lanes);
    const auto index = hn::ShiftRight<1>(hn::AndNot(lanes, hn::Set(d, 0xFFFF)));
    StorePartial<true, typename Element::Lane>({Ranked<Element>::ValueOf(lanes), index}, results);
  }
  return hn::AllTrue(d, hn::Eq(most, most_number));
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
