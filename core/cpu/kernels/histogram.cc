// The kernels of a moving mode or median of bytes.

#include <cstdint>
#include <span>

#include "core/cpu/kernels/histogram_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/histogram.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/lanes-inl.h"

#define ADAPTPOOL_UNROLL_KEYS _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <bool kIsMode>
void Replace(std::span<Histogram> columns, const int8_t* going, const int8_t* coming) {
  const Tag<int8_t> d;
  for (Histogram& column : columns) {
    const auto old_key = hn::Set(d, *going++);
    const auto new_key = hn::Set(d, *coming++);
    ADAPTPOOL_UNROLL_KEYS
    for (int64_t at = 0; at < kByteKeys; at += kLanes<int8_t>) {
      const auto keys = hn::Iota(d, at + INT8_MIN);
      const auto minus_old =
          hn::VecFromMask(d, kIsMode ? hn::Eq(old_key, keys) : hn::Gt(old_key, keys));
      const auto minus_new =
          hn::VecFromMask(d, kIsMode ? hn::Eq(new_key, keys) : hn::Gt(new_key, keys));
      auto* const counts = reinterpret_cast<int8_t*>(column.counts + at);
      hn::Store(hn::Add(hn::Load(d, counts), hn::Sub(minus_old, minus_new)), d, counts);
    }
  }
}

// The sum of some columns' histograms.
class WindowHistogram {
 public:
  HWY_INLINE WindowHistogram() {
    ADAPTPOOL_UNROLL_KEYS
    for (Vec<int16_t>& part : parts_) part = SetIndex<int16_t>(0);
  }

  template <bool kAdds>
  HWY_INLINE void Change(const Histogram& column, int64_t kept) {
    kept_ += kAdds ? kept : -kept;
    const uint8_t* counts = column.counts;
    ADAPTPOOL_UNROLL_KEYS
    for (Vec<int16_t>& part : parts_) {
      const auto some = hn::PromoteTo(D(), hn::Load(hn::Rebind<uint8_t, D>(), counts));
      part = kAdds ? hn::Add(part, some) : hn::Sub(part, some);
      counts += kStep;
    }
  }

  int64_t kept() const { return kept_; }

  // These two count from the least key.
  HWY_INLINE int64_t Median() const {
    const auto half = SetIndex<int16_t>(kept_ / 2);
    int64_t below = 0;
    ADAPTPOOL_UNROLL_KEYS
    for (const Vec<int16_t>& part : parts_) below += hn::CountTrue(D(), hn::Gt(part, half));
    return below;
  }

  // The least key's own count is of no use. It has the cells that are kept and have no other.
  HWY_INLINE int64_t Mode() const {
    const auto first = hn::IfThenZeroElse(hn::FirstN(D(), 1), parts_[0]);
    auto most = first;
    auto total = first;
    ADAPTPOOL_UNROLL_KEYS
    for (int64_t i = 1; i < kParts; ++i) {
      most = hn::Max(most, parts_[i]);
      total = hn::Add(total, parts_[i]);
    }
    most = hn::MaxOfLanes(D(), most);
    auto key = SetIndex<int16_t>(kByteKeys);
    ADAPTPOOL_UNROLL_KEYS
    for (int64_t i = kParts - 1; i >= 0; --i) {
      key = hn::IfThenElse(hn::Eq(i == 0 ? first : parts_[i], most), hn::Iota(D(), i * kStep), key);
    }
    return kept_ - hn::ReduceSum(D(), total) >= hn::GetLane(most) ? 0 : hn::ReduceMin(D(), key);
  }

 private:
  using D = Tag<int16_t>;
  static constexpr int64_t kStep = kLanes<int16_t>;
  static constexpr int64_t kParts = kByteKeys / kStep;

  Vec<int16_t> parts_[kParts];
  int64_t kept_ = 0;
};

template <bool kIsMode>
void SelectFromHistograms(const HistogramWindows& row) {
  auto [columns, kept_of_columns, windows, keys, kept] = row;
  WindowHistogram sum;
  Range held;
  for (const Range window : windows) {
    for (; held.end < window.end; ++held.end)
      sum.Change<true>(columns[held.end], kept_of_columns[held.end]);
    for (; held.begin < window.begin; ++held.begin)
      sum.Change<false>(columns[held.begin], kept_of_columns[held.begin]);
    *keys++ = static_cast<int8_t>(INT8_MIN + (kIsMode ? sum.Mode() : sum.Median()));
    *kept++ = static_cast<int16_t>(sum.kept());
  }
}

HistogramKernels HistogramTable(bool is_mode) {
  if (is_mode) return {Replace<true>, SelectFromHistograms<true>};
  return {Replace<false>, SelectFromHistograms<false>};
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(HistogramTable);

HistogramKernels HistogramKernelsOf(bool is_mode) {
  return HWY_DYNAMIC_DISPATCH(HistogramTable)(is_mode);
}

}  // namespace adaptpool::internal
#endif
