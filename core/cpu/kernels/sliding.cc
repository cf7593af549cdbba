// The kernels of sliding windows.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/cpu/kernels/sliding_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/sliding.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <class R, typename T, int64_t kTerms = 2>
void Combine(std::span<const Partials> listed, int64_t count, uint64_t flip, Partials out) {
  if constexpr (kTerms < kMostCombined) {
    if (std::ssize(listed) > kTerms) return Combine<R, T, kTerms + 1>(listed, count, flip, out);
  }
  Partials terms[kTerms];
  std::copy_n(listed.begin(), kTerms, terms);
  const Vec<T> flipped = SetBits<T>(flip);
  for (int64_t at = 0; at < count * kBytes<T>; at += kVectorBytes<T>) {
    Partial<T> total = LoadPartial<R::kIndexed, T>(terms[0] + at);
    ADAPTPOOL_UNROLL
    for (int64_t i = 1; i < kTerms; ++i)
      total = R::Merge(total, LoadPartial<R::kIndexed, T>(terms[i] + at));
    if constexpr (sizeof(T) < 4) total.value = hn::Xor(total.value, flipped);
    StorePartial<R::kIndexed>(total, out + at);
  }
}

template <class R, typename T>
void Clear(Partials out, int64_t count, int64_t rows, int64_t row_bytes) {
  const Partial<T> none = R::Start(SetIndex<T>(R::kIndexed ? INT32_MAX / 2 : 0));
  for (; count > 0 && rows > 0; --rows, out = out + row_bytes) {
    int64_t i = 0;
    for (; count - i > kLanes<T>; i += kLanes<T>)
      StorePartial<R::kIndexed>(none, out + i * kBytes<T>);
    hn::StoreN(none.value, Tag<T>(), reinterpret_cast<T*>(out.values) + i, count - i);
    if constexpr (R::kIndexed) {
      hn::StoreN(none.index, Tag<Index<T>>(), reinterpret_cast<Index<T>*>(out.indices) + i,
                 count - i);
    }
  }
}

template <template <typename> class Reduction, typename T>
SlidingKernels SlidingKernelsFor() {
  return {sizeof(T), Combine<Reduction<T>, T>, Clear<Reduction<T>, T>};
}

template <typename T>
SlidingKernels SlidingKernelsFor(Sliding reduction) {
  if (reduction == Sliding::kSum) return SlidingKernelsFor<Sum, T>();
  return reduction == Sliding::kMax ? SlidingKernelsFor<Max, T>() : SlidingKernelsFor<ArgMax, T>();
}

SlidingKernels SlidingTable(Sliding reduction, bool is_float, int64_t lane_bytes) {
  if (lane_bytes == 1) return SlidingKernelsFor<Max, int8_t>();
  if (lane_bytes == 2) return SlidingKernelsFor<Max, int16_t>();
  if (is_float)
    return lane_bytes == 4 ? SlidingKernelsFor<float>(reduction)
                           : SlidingKernelsFor<double>(reduction);
  return lane_bytes == 4 ? SlidingKernelsFor<int32_t>(reduction)
                         : SlidingKernelsFor<int64_t>(reduction);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(SlidingTable);

SlidingKernels SlidingKernelsOf(Sliding reduction, bool is_float, int64_t lane_bytes) {
  return HWY_DYNAMIC_DISPATCH(SlidingTable)(reduction, is_float, lane_bytes);
}

}  // namespace adaptpool::internal
#endif
