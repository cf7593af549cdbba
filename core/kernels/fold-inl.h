// Reduces whole rows, element by element: see FoldArgs.

#if defined(ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/kernels/elements-inl.h"
#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Joins a row of partial results to `total`, which they follow. With kCarries no accuracy is lost.
template <class R, typename T, bool kCarries>
HWY_NOINLINE void JoinRow(Partials row, int64_t columns, bool first, Partials total) {
  constexpr bool kKeepsIndex = R::kIndexed || (kCarries && R::kAverages);
  for (int64_t offset = 0; offset < columns * kBytes<T>; offset += kVectorBytes<T>) {
    Partial<T> partial = LoadPartial<R::kIndexed, T>(row + offset);
    if (!first) {
      const Partial<T> before = LoadPartial<kKeepsIndex, T>(total + offset);
      partial = kCarries ? R::Carry(before, partial) : R::Next(before, partial);
    }
    StorePartial<kKeepsIndex>(partial, total + offset);
  }
}

// Makes each row in one sweep along it, a group of vectors at a time. With kCompact it computes in
// the element's compact lanes, and needs rows that fill a vector of those.
template <class Element, template <typename> class Reduction, bool kCompact>
class Sweeper {
 public:
  static void Sweep(const FoldArgs& args) {
    if constexpr (!kCompact) {
      if (args.columns < kStep) return SweepRows<1, true>(args);
    }
    const int64_t vectors = (args.columns + kStep - 1) / kStep;
    if (vectors == 1) return SweepRows<1>(args);
    if (vectors == 2) return SweepRows<2>(args);
    // The most that leave registers to spare. A group that spans its row reads memory in order.
    constexpr int64_t kMost = R::kIndexed || kCompact || kStep == 1 ? 4 : 8;
    if (kMost == 8 && vectors <= 4) return SweepRows<4>(args);
    // As many smaller groups repeat fewer columns.
    constexpr int64_t kFewer = kMost * 3 / 4;
    (vectors - 1) / kFewer == (vectors - 1) / kMost ? SweepRows<kFewer>(args)
                                                    : SweepRows<kMost>(args);
  }

 private:
  using T = typename Element::Lane;
  using R = Reduction<T>;
  using Cell = std::conditional_t<kCompact, typename Compact<Element>::Cell, Element>;
  using Lane = typename Cell::Lane;

  static constexpr int64_t kStep = kLanes<Lane>;

  // Taps that are added one after another. A longer window sums such sums.
  static constexpr int64_t kChain = 16;
  static constexpr bool kRounds = R::kAverages && !kCompact;

  HWY_INLINE Sweeper(const FoldArgs& args, int64_t second_half)
      : feeder_(NarrowFlip<Lane, T>(args.source.flip)),
        wide_feeder_(args.source.flip),
        tail_(*args.source.tail),
        position_bytes_(args.position_bytes),
        prefetch_bytes_(args.prefetch_bytes),
        second_half_(second_half) {}

  // The last group, or a lone group's second half, steps back to end with the row. So only a row
  // that is `kShort` of one vector is read or written past its end.
  template <int64_t kVectors, bool kShort = false>
  static HWY_NOINLINE void SweepRows(const FoldArgs& args) {
    const int64_t last_group = std::max<int64_t>(args.columns - kVectors * kStep, 0);
    const Sweeper sweeper(args, args.columns - last_group - kVectors / 2 * kStep);
    const int32_t* bound = args.windows.bounds + args.first_window;
    const std::byte* item = args.source.values;
    Partials out = args.out;
    for (int64_t rows = args.rows; rows > 0; --rows, ++bound, out = out + args.out_row_bytes) {
      if (bound == args.windows.bounds + args.windows.count) {
        bound = args.windows.bounds;
        item += args.item_bytes;
      }
      const int32_t* const first = args.windows.positions + bound[0];
      const int32_t* const last = args.windows.positions + bound[1];
      for (int64_t group = 0;; group = std::min(group + kVectors * kStep, last_group)) {
        sweeper.ReduceGroup<kVectors, kShort>(item + group * Cell::kSize, first, last,
                                              out + group * kBytes<T>);
        if (kVectors < 3 || group == last_group) break;
      }
    }
  }

  template <int64_t kVectors>
  HWY_INLINE int64_t ColumnOf(int64_t vector) const {
    constexpr int64_t kFirstHalf = kVectors - kVectors / 2;
    return vector < kFirstHalf ? vector * kStep : second_half_ + (vector - kFirstHalf) * kStep;
  }

  template <int64_t kVectors, bool kShort>
  HWY_INLINE void ReduceGroup(const std::byte* columns, const int32_t* first, const int32_t* last,
                              Partials out) const {
    const int32_t* tap = first;
    do {
      const bool continues = tap != first;
      const int32_t* const end = kRounds && last - tap > kChain ? tap + kChain : last;
      Partial<Lane> partials[kVectors];
      Take<true, kShort>(columns, *tap, partials);
      while (++tap != end) Take<false, kShort>(columns, *tap, partials);
      if constexpr (kRounds) {
        if (HWY_UNLIKELY(continues)) {
          ADAPTPOOL_UNROLL
          for (int64_t v = 0; v < kVectors; ++v) {
            partials[v] = R::Next(LoadPartial<false, T>(out + ColumnOf<kVectors>(v) * kBytes<T>),
                                  partials[v]);
          }
        }
      }
      ADAPTPOOL_UNROLL
      for (int64_t v = 0; v < kVectors; ++v)
        Store(partials[v], out + ColumnOf<kVectors>(v) * kBytes<T>);
    } while (kRounds && HWY_UNLIKELY(tap != last));
  }

  template <bool kFirst, bool kShort, int64_t kVectors>
  HWY_INLINE void Take(const std::byte* columns, int32_t tap,
                       Partial<Lane> (&partials)[kVectors]) const {
    const std::byte* row = columns + tap * position_bytes_;
    ADAPTPOOL_UNROLL
    for (int64_t line = 0; line < kVectors * kStep * Cell::kSize; line += kCacheLine) {
      Prefetch(row, prefetch_bytes_ + line);
    }
    if constexpr (kShort) row = tail_.Redirect(row);
    const auto index = SetIndex<Lane>(tap);
    ADAPTPOOL_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const auto value = Cell::Load(row + ColumnOf<kVectors>(v) * Cell::kSize);
      partials[v] = kFirst ? feeder_.First(value, index) : feeder_.Feed(partials[v], value, index);
    }
  }

  HWY_INLINE void Store(Partial<Lane> partial, Partials to) const {
    if constexpr (kCompact) {
      const Expansion<Element> expansion(feeder_.Flipped(partial.value));
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kStep / kLanes<T>; ++i) {
        StoreBytes(wide_feeder_.Flipped(expansion[i]), Tag<T>(), to.values + i * kVectorBytes<T>);
      }
    } else {
      StorePartial<R::kIndexed>(partial, to);
    }
  }

  Feeder<Reduction<Lane>, Lane, false> feeder_;
  Feeder<R, T, false> wide_feeder_;
  const InputTail& tail_;
  int64_t position_bytes_;
  int64_t prefetch_bytes_;
  int64_t second_half_;
};

template <class Element, template <typename> class Reduction>
void Sweep(const FoldArgs& args) {
  if constexpr (kHasCompact<Element> && !Reduction<typename Element::Lane>::kIndexed) {
    if (args.columns >= kLanes<typename Compact<Element>::Cell::Lane>) {
      return Sweeper<Element, Reduction, true>::Sweep(args);
    }
  }
  Sweeper<Element, Reduction, false>::Sweep(args);
}

// Makes rows whose windows may need several sweeps.
template <class R, typename T>
HWY_NOINLINE void FoldInSweeps(const FoldArgs& args, void (*sweep)(const FoldArgs&)) {
  int32_t bounds[2];
  FoldArgs part = args;
  part.windows = {args.windows.positions, bounds, 1};
  part.first_window = 0;
  part.rows = 1;
  const int32_t* window = args.windows.bounds + args.first_window;
  for (int64_t row = 0; row < args.rows; ++row, ++window) {
    if (window == args.windows.bounds + args.windows.count) {
      window = args.windows.bounds;
      part.source.values += args.item_bytes;
    }
    const Partials out = args.out + row * args.out_row_bytes;
    const int32_t taps = window[1] - window[0];
    const int32_t sweeps = (taps + args.sweep_taps - 1) / args.sweep_taps;
    const int32_t most = (taps + sweeps - 1) / sweeps;
    const int32_t sweeps_per_carry = kMaxFoldSum / args.sweep_taps;
    const bool carries = R::kAverages && sweeps > sweeps_per_carry;
    const Partials total = carries ? args.spare[1] : out;
    bounds[1] = window[0];
    for (int32_t done = 0; bounds[1] < window[1]; ++done) {
      bounds[0] = bounds[1];
      bounds[1] = std::min(bounds[0] + most, window[1]);
      const int32_t joined = carries ? done % sweeps_per_carry : done;
      part.out = joined == 0 ? total : args.spare[0];
      sweep(part);
      if (joined > 0) JoinRow<R, T, false>(part.out, args.columns, false, total);
      if (carries && (joined == sweeps_per_carry - 1 || bounds[1] == window[1])) {
        JoinRow<R, T, true>(total, args.columns, done < sweeps_per_carry, out);
      }
    }
  }
}

template <class Element, template <typename> class Reduction>
void Fold(const FoldArgs& args) {
  using T = typename Element::Lane;
  if (args.windows.widest <= args.sweep_taps) return Sweep<Element, Reduction>(args);
  FoldInSweeps<Reduction<T>, T>(args, Sweep<Element, Reduction>);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
