// Reduces a window of more long rows than one sweep of reduce_rows-inl.h takes.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_TALL_WINDOWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_TALL_WINDOWS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_TALL_WINDOWS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_TALL_WINDOWS_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Joins a row of partial results to `total`, which they follow. With kCompensates no accuracy is
// lost.
template <class R, typename T, bool kCompensates>
HWY_NOINLINE void JoinRow(Partials row, int64_t columns, bool first, Partials total) {
  constexpr bool kKeepsIndex = R::kIndexed || (kCompensates && R::kSums);
  for (int64_t offset = 0; offset < columns * kBytes<T>; offset += kVectorBytes<T>) {
    Partial<T> partial = LoadPartial<R::kIndexed, T>(row + offset);
    if (!first) {
      const Partial<T> before = LoadPartial<kKeepsIndex, T>(total + offset);
      partial = kCompensates ? R::Accumulate(before, partial) : R::Next(before, partial);
    }
    StorePartial<kKeepsIndex>(partial, total + offset);
  }
}

template <class Element, class R, bool kFirst, bool kChecksTail, typename T, int64_t kRows>
HWY_INLINE void TakeVector(const Feeder<R, T, false>& feeder, const InputTail* tail,
                           const std::byte* const (&rows)[kRows], int64_t offset, Partials& total) {
  const auto no_index = SetIndex<T>(0);
  Partial<T> partial;
  ADAPTPOOL_UNROLL
  for (int64_t i = 0; i < kRows; ++i) {
    const auto value =
        Element::Load(kChecksTail ? tail->Redirect(rows[i] + offset) : rows[i] + offset);
    partial = i == 0 ? feeder.First(value, no_index) : feeder.Feed(partial, value, no_index);
  }
  StorePartial<false>(kFirst ? partial : R::Next(LoadPartial<false, T>(total), partial), total);
  total = total + kVectorBytes<T>;
}

// Takes kRows whole rows, whose terms are `apart` in the list, into `total`.
template <class Element, class R, int64_t kRows, bool kFirst>
HWY_INLINE void TakeRows(const RowArgs& args, const int32_t* term, int64_t apart, Partials total) {
  using T = typename Element::Lane;
  constexpr int64_t kStep = kLanes<T> * Element::kSize;
  const Source source = args.source;
  const Feeder<R, T, false> feeder(source.flip);
  const std::byte* rows[kRows];
  ADAPTPOOL_UNROLL
  for (int64_t i = 0; i < kRows; ++i)
    rows[i] = source.values + term[i * apart] * args.position_bytes;

  const int64_t end = args.columns * Element::kSize;
  int64_t offset = 0;
  for (; offset + kSparsePrefetchStep <= end; offset += kSparsePrefetchStep) {
    if constexpr (kPrefetchesStreams) {
      ADAPTPOOL_UNROLL
      for (const std::byte* row : rows) Prefetch(row + offset, source.prefetch_distance);
    }
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSparsePrefetchStep; i += kStep)
      TakeVector<Element, R, kFirst, false>(feeder, source.tail, rows, offset + i, total);
  }
  for (; offset < end; offset += kStep)
    TakeVector<Element, R, kFirst, true>(feeder, source.tail, rows, offset, total);
}

// Makes the row of args.windows' first window, for a reduction that may take cells in any order.
// Each quarter of the window is a stream of whole rows, and the totals stay in the L1 cache. To
// keep some columns in registers down the rows would jump about each page, at a third of the speed.
template <class Element, class R>
HWY_NOINLINE void ReduceTallWindow(const RowArgs& args) {
  // With the rows of one step and those left over, a sum has 21 roundings.
  constexpr int64_t kChain = R::kSums ? 16 : INT32_MAX;
  const int32_t* const first = args.windows.positions + args.windows.bounds[0];
  const int64_t terms = args.windows.bounds[1] - args.windows.bounds[0];
  const int64_t steps = terms / kStreams;
  const Partials total = steps > kChain ? args.spare[0] : args.out;
  for (int64_t begin = 0; begin < steps; begin += kChain) {
    const int64_t end = std::min(begin + kChain, steps);
    TakeRows<Element, R, kStreams, true>(args, first + begin, steps, total);
    for (int64_t step = begin + 1; step < end; ++step)
      TakeRows<Element, R, kStreams, false>(args, first + step, steps, total);
    for (int64_t term = steps * kStreams; end == steps && term < terms; ++term)
      TakeRows<Element, R, 1, false>(args, first + term, 0, total);
    if (steps > kChain)
      JoinRow<R, typename Element::Lane, true>(total, args.columns, begin == 0, args.out);
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
