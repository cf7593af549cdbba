// Reduces whole rows, element by element: see RowArgs.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_ROWS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_ROWS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_ROWS_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/base/arithmetic.h"
#include "core/cpu/kernels/elements-inl.h"
#include "core/cpu/kernels/finish-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"
#include "core/cpu/kernels/tall_windows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Makes each row in one sweep along it, a group of vectors at a time. With kCompact it computes in
// the element's compact lanes, and needs rows that fill a vector of those.
template <class Element, template <typename> class Reduction, bool kCompact>
class Sweeper {
 public:
  static void Sweep(const RowArgs& args) {
    const int64_t vectors = (args.columns + kStep - 1) / kStep;
    if (vectors == 1) return SweepShortRows<1>(args);
    if (vectors == 2) return SweepShortRows<2>(args);
    if constexpr (kMost == 8) {
      if (vectors == 3) return SweepShortRows<3>(args);
      if (vectors == 4) return SweepShortRows<4>(args);
    }
    // The fewest groups, of the smallest size that gives so few, repeat the fewest columns.
    const int64_t size = CeilDiv(vectors, (vectors + kMost - 1) / kMost);
    if (size <= 3) return SweepRows<3>(args);
    if constexpr (kMost > 4) {
      if (size == 5) return SweepRows<5>(args);
      if (size == 6) return SweepRows<6>(args);
      if (size > 6) return SweepRows<kMost>(args);
    }
    SweepRows<4>(args);
  }

 private:
  using T = typename Element::Lane;
  using R = Reduction<T>;
  using Cell = std::conditional_t<kCompact, typename Compact<Element>::Cell, Element>;
  using Lane = typename Cell::Lane;

  static constexpr int64_t kStep = kLanes<Lane>;
  // The most vectors that leave registers to spare. A group that spans its row reads memory in
  // order.
  static constexpr int64_t kMost = R::kIndexed || kCompact || kStep == 1 ? 4 : 8;

  // WindowLists that are added one after another. A longer window sums such sums.
  static constexpr int64_t kChain = 16;
  static constexpr bool kRounds = R::kSums && hwy::IsFloat<Lane>();

  HWY_INLINE Sweeper(const RowArgs& args, int64_t second_half)
      : feeder_(args.source.flip),
        tail_(*args.source.tail),
        prefetch_distance_(args.source.prefetch_distance),
        divides_(args.divides),
        position_bytes_(args.position_bytes),
        item_bytes_(args.item_bytes),
        out_item_bytes_(args.windows.count * args.out_row_bytes),
        second_half_(second_half) {}

  // For a short row the walk through the terms is most of the work, so several items share it.
  template <int64_t kVectors>
  static void SweepShortRows(const RowArgs& args) {
    int64_t items = 0;  // That have shared it.
    if constexpr (!kCompact && kStep > 1) {
      constexpr int64_t kItems = std::min(kMost / kVectors, kSweptItems);
      const int64_t rows = kItems * args.windows.count;
      // They are not stored in ascending order, so none may run over into the next.
      if (args.rows >= rows && args.out_row_bytes >= kVectorBytes<T>) {
        items = args.rows / rows * kItems;
        while (items > 0 &&
               !args.source.tail->IsClear(args.source.values, (items + 1) * args.item_bytes))
          items -= kItems;
        SweepRows<kVectors, kItems>(args, 0, items / kItems * args.windows.count);
      }
    }
    const int64_t rows = args.rows - items * args.windows.count;
    if (rows > 0)
      SweepRows<kVectors, 1, kVectors == 1 && !kCompact && (kStep > 1)>(args, items, rows);
  }

  template <int64_t kVectors>
  static void SweepRows(const RowArgs& args) {
    SweepRows<kVectors, 1, false>(args, 0, args.rows);
  }

  // The last group, or a lone group's second half, steps back to end with the row. So only a row
  // that is short of one vector is read or written past its end, which needs kChecksTail.
  //
  // It makes `rows` rows, after skipping some items. With several items, those are the rows of the
  // first of each set.
  template <int64_t kVectors, int64_t kItems, bool kChecksTail = false>
  static HWY_NOINLINE void SweepRows(const RowArgs& args, int64_t skipped, int64_t rows) {
    const int64_t last_group = std::max<int64_t>(args.columns - kVectors * kStep, 0);
    Sweeper sweeper(args, args.columns - last_group - kVectors / 2 * kStep);
    const int32_t* const start = args.windows.bounds + args.first_window;
    const int32_t* bound = start;
    const std::byte* item = args.source.values + skipped * args.item_bytes;
    Partials out = args.out + skipped * sweeper.out_item_bytes_;
    for (; rows > 0; --rows) {
      const int32_t* const first = args.windows.positions + bound[0];
      const int32_t* const last = args.windows.positions + bound[1];
      if (kVectors >= 3 && kItems == 1 && last_group > 0)
        sweeper.BeginWindow(item, first, last, args.columns);
      for (int64_t group = 0;; group = std::min(group + kVectors * kStep, last_group)) {
        sweeper.ReduceGroup<kVectors, kItems, kChecksTail>(item + group * Cell::kSize, first, last,
                                                           out + group * kBytes<T>);
        if (kVectors < 3 || kItems > 1 || group == last_group) break;
      }
      out = out + args.out_row_bytes;
      if (++bound == args.windows.bounds + args.windows.count) {
        bound = args.windows.bounds;
        item += sweeper.item_bytes_;
      }
      if (kItems > 1 && bound == start) {
        item += (kItems - 1) * sweeper.item_bytes_;
        out = out + (kItems - 1) * sweeper.out_item_bytes_;
      }
    }
  }

  template <int64_t kVectors>
  HWY_INLINE int64_t ColumnOf(int64_t vector) const {
    constexpr int64_t kFirstHalf = kVectors - kVectors / 2;
    return vector < kFirstHalf ? vector * kStep : second_half_ + (vector - kFirstHalf) * kStep;
  }

  template <int64_t kVectors, int64_t kItems, bool kChecksTail>
  HWY_INLINE void ReduceGroup(const std::byte* columns, const int32_t* first, const int32_t* last,
                              Partials out) {
    const int32_t* term = first;
    do {
      const bool continues = term != first;
      const int32_t* const end = kRounds && last - term > kChain ? term + kChain : last;
      Partial<Lane> partials[kItems * kVectors];
      Take<true, kChecksTail, kVectors>(columns, *term, partials);
      while (++term != end) Take<false, kChecksTail, kVectors>(columns, *term, partials);
      if constexpr (kRounds) {
        if (HWY_UNLIKELY(continues)) {
          ADAPTPOOL_UNROLL
          for (int64_t i = 0; i < kItems * kVectors; ++i) {
            partials[i] = R::Next(LoadPartial<false, T>(out + OutOffset<kVectors>(i)), partials[i]);
          }
        }
      }
      if constexpr (kRounds && std::is_same_v<Element, Native<T>>) {
        if (divides_ && term == last) Divide(partials, last - first);
      }
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kItems * kVectors; ++i)
        Store(partials[i], out + OutOffset<kVectors>(i));
    } while (kRounds && HWY_UNLIKELY(term != last));
  }

  template <int64_t kPartials>
  static HWY_INLINE void Divide(Partial<T> (&sums)[kPartials], int64_t terms) {
    const auto size = hn::Set(Tag<T>(), static_cast<T>(terms));
    if (std::has_single_bit<uint64_t>(terms)) {
      ADAPTPOOL_UNROLL
      for (Partial<T>& sum : sums) sum.value = Mean<T, true>(sum.value, size);
    } else {
      ADAPTPOOL_UNROLL
      for (Partial<T>& sum : sums) sum.value = Mean<T, false>(sum.value, size);
    }
  }

  // Partial result i belongs to item i / kVectors.
  template <int64_t kVectors>
  HWY_INLINE int64_t OutOffset(int64_t i) const {
    return i / kVectors * out_item_bytes_ + ColumnOf<kVectors>(i % kVectors) * kBytes<T>;
  }

  // Several groups take a window's rows column by column. Where those rows lie end to end, what
  // follows them is prefetched in order instead, which memory delivers sooner.
  HWY_INLINE void BeginWindow(const std::byte* item, const int32_t* first, const int32_t* last,
                              int64_t columns) {
    const bool adjacent =
        (last[-1] - *first) * position_bytes_ <= (last - first - 1) * columns * Cell::kSize;
    window_end_ = adjacent ? item + last[-1] * position_bytes_ : nullptr;
    prefetched_ = prefetch_distance_;
  }

  template <int64_t kVectors, int64_t kItems>
  HWY_INLINE void PrefetchFor(const std::byte* row) {
    constexpr int64_t kRead = kVectors * kStep * Cell::kSize;
    if (window_end_ != nullptr) {
      Prefetch<kRead>(window_end_, prefetched_);
      prefetched_ += kRead;
      return;
    }
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kItems; ++i) Prefetch<kRead>(row + i * item_bytes_, prefetch_distance_);
  }

  template <bool kFirst, bool kChecksTail, int64_t kVectors, int64_t kPartials>
  HWY_INLINE void Take(const std::byte* columns, int32_t term,
                       Partial<Lane> (&partials)[kPartials]) {
    const std::byte* row = columns + term * position_bytes_;
    PrefetchFor<kVectors, kPartials / kVectors>(row);
    if constexpr (kChecksTail) row = tail_.Redirect(row);
    const auto index = SetIndex<Lane>(term);
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kPartials; ++i) {
      const auto value = Cell::Load(row + i / kVectors * item_bytes_ +
                                    ColumnOf<kVectors>(i % kVectors) * Cell::kSize);
      partials[i] = kFirst ? feeder_.First(value, index) : feeder_.Feed(partials[i], value, index);
    }
  }

  HWY_INLINE void Store(Partial<Lane> partial, Partials to) const {
    if constexpr (kCompact) {
      const Expansion<Element> expansion(partial.value);
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kStep / kLanes<T>; ++i) {
        StoreBytes(expansion[i], Tag<T>(), to.values + i * kVectorBytes<T>);
      }
    } else {
      StorePartial<R::kIndexed>(partial, to);
    }
  }

  Feeder<Reduction<Lane>, Lane, false> feeder_;
  const InputTail& tail_;
  int64_t prefetch_distance_;
  // Where a window is prefetched in order, how far that has come from `window_end_`.
  const std::byte* window_end_ = nullptr;
  int64_t prefetched_ = 0;
  bool divides_;
  int64_t position_bytes_;
  int64_t item_bytes_;
  int64_t out_item_bytes_;
  int64_t second_half_;
};

template <class Element, template <typename> class Reduction>
void Sweep(const RowArgs& args) {
  if constexpr (kHasCompact<Element> && !Reduction<typename Element::Lane>::kIndexed) {
    if (args.columns >= kLanes<typename Compact<Element>::Cell::Lane>) {
      return Sweeper<Element, Reduction, true>::Sweep(args);
    }
  }
  Sweeper<Element, Reduction, false>::Sweep(args);
}

// Makes one row, in as many sweeps as it takes.
template <class R, typename T>
HWY_NOINLINE void ReduceInSweeps(const RowArgs& args, void (*sweep)(const RowArgs&)) {
  const int32_t* const window = args.windows.bounds;
  int32_t bounds[2] = {0, window[0]};
  RowArgs part = args;
  part.windows.bounds = bounds;
  const int32_t terms = window[1] - window[0];
  const int32_t sweeps = (terms + args.sweep_terms - 1) / args.sweep_terms;
  const int32_t most = (terms + sweeps - 1) / sweeps;
  const int32_t sweeps_per_sum = kMaxRowSum / args.sweep_terms;
  const bool compensates = R::kSums && sweeps > sweeps_per_sum;
  const Partials total = compensates ? args.spare[1] : args.out;
  for (int32_t done = 0; bounds[1] < window[1]; ++done) {
    bounds[0] = bounds[1];
    bounds[1] = std::min(bounds[0] + most, window[1]);
    const int32_t joined = compensates ? done % sweeps_per_sum : done;
    part.out = joined == 0 ? total : args.spare[0];
    sweep(part);
    if (joined > 0) JoinRow<R, T, false>(part.out, args.columns, false, total);
    if (compensates && (joined == sweeps_per_sum - 1 || bounds[1] == window[1])) {
      JoinRow<R, T, true>(total, args.columns, done < sweeps_per_sum, args.out);
    }
  }
}

template <class Element, template <typename> class Reduction>
void ReduceWindow(const RowArgs& args) {
  using T = typename Element::Lane;
  using R = Reduction<T>;
  if constexpr (!R::kTakesPositions && !kHasCompact<Element>) {
    const bool has_long_rows = args.sweep_terms < kMaxRowSum;
    if (has_long_rows && args.windows.bounds[1] - args.windows.bounds[0] > args.sweep_terms)
      return ReduceTallWindow<Element, R>(args);
  }
  ReduceInSweeps<R, T>(args, Sweep<Element, Reduction>);
}

template <class Element, template <typename> class Reduction>
void ReduceRows(const RowArgs& args) {
  if (args.windows.widest <= args.sweep_terms) return Sweep<Element, Reduction>(args);
  RowArgs one = args;
  one.windows = {args.windows.positions, args.windows.bounds + args.first_window, 1};
  one.first_window = 0;
  one.rows = 1;
  for (int64_t row = 0; row < args.rows; ++row) {
    ReduceWindow<Element, Reduction>(one);
    one.out = one.out + args.out_row_bytes;
    if (++one.windows.bounds == args.windows.bounds + args.windows.count) {
      one.windows.bounds = args.windows.bounds;
      one.source.values += args.item_bytes;
    }
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
