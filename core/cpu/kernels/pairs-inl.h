// A permute in 16-bit lanes, for small integers: see Kernels::lookup_compact.
//
// Each half of a result's lane reduces every other cell of its window. So a vector holds twice the
// cells, and each pick takes two terms. Integers give the same bytes in any order.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_PAIRS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_PAIRS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_PAIRS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_PAIRS_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/cpu/kernels/elements-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/narrow_permute-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Of 16-bit lanes.
inline constexpr int64_t kMostPairedVectors = 6;

// Makes one vector of results in any row of `Narrow` integers.
template <template <typename> class Reduction, typename T, typename Narrow, int64_t kVectors>
class PairPicker {
 public:
  using Lane = T;
  static constexpr bool kIndexed = false;
  static constexpr int64_t kCellBytes = sizeof(Narrow);
  static constexpr int64_t kWorkBytes = kVectors * kVectorBytes<T>;

  // For the results from `first` on, whose cells are loaded from `column` on.
  HWY_INLINE PairPicker(const ResultWindows& windows, int64_t first, int64_t column)
      : steps_((windows.widest + 1) / 2) {
    const auto width = hn::Sub(LoadInt32<int32_t>(windows.spans.ends + first),
                               LoadInt32<int32_t>(windows.spans.starts + first));
    const auto lane = hn::Sub(LoadInt32<int32_t>(windows.offsets + first), SetIndex<T>(column));
    auto lanes = Pair(lane, hn::Add(lane, SetIndex<T>(windows.channels)));
    const auto terms_left = Pair(width, hn::Sub(width, SetIndex<T>(1)));
    ADAPTPOOL_UNROLL
    for (int64_t step = 0; step < kSteps; ++step) {
      lanes_[step] = lanes;
      inside_[step] = hn::Gt(terms_left, SetIndex<int16_t>(2 * step));
      lanes = hn::Add(lanes, SetIndex<int16_t>(2 * windows.channels));
    }
  }

  HWY_INLINE Partial<T> ReduceRow(const Source& source, int64_t offset) const {
    Vec<int16_t> values[kVectors];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kVectors; ++i) {
      values[i] = Cells::Load(source.values + offset + i * kLanes<int16_t> * kCellBytes);
    }
    Partial<int16_t> halves = R::Start(lanes_[0]);
    ADAPTPOOL_UNROLL
    for (int64_t step = 0; step < kSteps; ++step) {
      if (step > 0 && step == steps_) break;
      const Partial<int16_t> cells = {PickLanes<int16_t, kVectors>(values, lanes_[step]),
                                      halves.index};
      halves = Select(inside_[step], step == 0 ? cells : R::Next(halves, cells), halves);
    }
    const Tag<int32_t> d;
    const auto low = hn::BitCast(Tag<int16_t>(), hn::ShiftLeft<16>(hn::BitCast(d, halves.value)));
    const auto joined = hn::BitCast(d, R::Join(halves.value, low));
    return {Result::Top(joined), joined};
  }

 private:
  using R = Reduction<int16_t>;
  using Cells = std::conditional_t<sizeof(Narrow) == 2, Native<int16_t>, Widened<Narrow, int16_t>>;
  using Result = std::conditional_t<hwy::IsFloat<T>(), AsFloat<int16_t>, Widened<int16_t>>;

  static constexpr int64_t kSteps = kVectors + kSparePermuteTerms / 2;

  static HWY_INLINE Vec<int16_t> Pair(Vec<int32_t> low, Vec<int32_t> high) {
    return hn::BitCast(Tag<int16_t>(), hn::Or(low, hn::ShiftLeft<16>(high)));
  }

  int64_t steps_;
  Vec<int16_t> lanes_[kSteps];
  hn::Mask<Tag<int16_t>> inside_[kSteps];
};

template <template <typename> class Reduction, typename T, typename Narrow, int64_t kVectors = 1>
void LookupPairs(const PermuteArgs& args) {
  if constexpr (kVectors < kMostPairedVectors) {
    if (args.vectors > 2 * kVectors) return LookupPairs<Reduction, T, Narrow, kVectors + 1>(args);
  }
  PickRows<PairPicker<Reduction, T, Narrow, kVectors>>(args);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
