// Reduces contiguous runs: see RunArgs.

#if defined(ADAPTPOOL_CORE_KERNELS_RUNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_RUNS_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_RUNS_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_RUNS_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/kernels/bulk-inl.h"
#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"
#include "core/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// A run is reduced group by group to one vector, which is then folded in half until one position is
// left.
template <class Element, template <typename> class Reduction, bool kSecondPass>
class RunReducer {
 public:
  static void Reduce(const RunArgs& args) {
    const RunReducer reducer(args);
    const int64_t rows_apart = args.rows / kStreams;
    for (int64_t row = 0; row < rows_apart; ++row) {
      reducer.ReduceRows<kStreams>(args, row, rows_apart);
    }
    for (int64_t row = rows_apart * kStreams; row < args.rows; ++row) {
      if (reducer.RoundsOf(args.windows, 0) > 0) {
        reducer.ReduceLongWindows(args, row);
      } else {
        reducer.ReduceRows<1>(args, row, 0);
      }
    }
  }

 private:
  using T = typename Element::Lane;
  using I = Index<T>;
  using R = Reduction<T>;

  static constexpr int kMaxFolds = std::bit_width(static_cast<uint64_t>(kLanes<T>)) - 1;
  static constexpr int64_t kPrefetchBytes = 1024;
  // A shorter run is quicker without a bulk. A longer one would round too often.
  static constexpr int64_t kLeastBulkGroups = 28;

  HWY_INLINE explicit RunReducer(const RunArgs& args)
      : feeder_(args.source.flip), groups_(args.channels), source_(args.source) {
    ADAPTPOOL_UNROLL
    for (int fold = 0; fold < kMaxFolds; ++fold) {
      partner_[fold] = hn::And(hn::Add(hn::Iota(Tag<I>(), 0), SetIndex<T>(args.channels << fold)),
                               SetIndex<T>(kLanes<T> - 1));
    }
  }

  HWY_INLINE Partial<T> Feed(Partial<T> partial, const std::byte* values, int64_t offset,
                             IndexVec<T> position) const {
    return feeder_.Feed(partial, Element::Load(values),
                        feeder_.IndexAt(source_.indices, offset, position));
  }

  HWY_INLINE int64_t RoundsOf(const Spans& windows, int64_t window) const {
    const int64_t usable = windows.ends[window] - windows.starts[window] - groups_.margin;
    return usable < kLeastBulkGroups * groups_.positions ? 0
                                                         : usable / kRoundGroups >> groups_.folds;
  }

  // It takes copies, so that the members can stay in registers.
  static HWY_INLINE void ReduceBulks(const RunArgs& args, Groups<T> groups,
                                     std::span<const Bulk> bulks, Partial<T>* totals) {
    BulkReducer<Element, Reduction, kSecondPass>(args.source, groups).Reduce(bulks, totals);
  }

  // The streams are rows. They share the bookkeeping, which for a short run is most of the work.
  template <int64_t kRows>
  HWY_INLINE void ReduceRows(const RunArgs& args, int64_t first_row, int64_t rows_apart) const {
    for (int64_t window = 0; window < args.windows.count; ++window) {
      const int64_t rounds = RoundsOf(args.windows, window);
      Partial<T> totals[kRows];
      if (rounds > 0) {
        Bulk bulks[kRows];
        for (int64_t i = 0; i < kRows; ++i) {
          bulks[i] = {(first_row + i * rows_apart) * args.row_bytes, args.windows.starts[window],
                      rounds};
        }
        ReduceBulks(args, groups_, bulks, totals);
      }
      Finish<kRows>(args, first_row, rows_apart, window, rounds, totals);
    }
  }

  // The streams are windows of one row.
  HWY_INLINE void ReduceLongWindows(const RunArgs& args, int64_t row) const {
    const Spans windows = args.windows;
    const int64_t apart = (windows.count + kStreams - 1) / kStreams;
    for (int64_t first = 0; first < apart; ++first) {
      Bulk bulks[kStreams];
      int64_t count = 0;
      for (int64_t window = first; window < windows.count; window += apart) {
        bulks[count++] = {row * args.row_bytes, windows.starts[window], RoundsOf(windows, window)};
      }
      Partial<T> totals[kStreams];
      ReduceBulks(args, groups_, {bulks, bulks + count}, totals);
      for (int64_t i = 0; i < count; ++i) {
        Finish<1>(args, row, 0, first + i * apart, bulks[i].rounds, totals + i);
      }
    }
  }

  // Reduces what follows each row's bulk, if it has one, and stores the results.
  template <int64_t kRows>
  HWY_INLINE void Finish(const RunArgs& args, int64_t first_row, int64_t rows_apart, int64_t window,
                         int64_t rounds, const Partial<T>* bulks) const {
    const int64_t position_bytes = groups_.channels * Element::kSize;
    const int64_t group = groups_.positions;
    const int64_t row_bytes = rows_apart * args.row_bytes;
    const int64_t step = group * position_bytes;
    const int64_t end = args.windows.ends[window];
    int64_t start = args.windows.starts[window] + rounds * kRoundGroups * group;
    Partial<T> totals[kRows];
    ADAPTPOOL_UNROLL
    for (int64_t r = 0; r < kRows; ++r) totals[r] = feeder_.Start(SetIndex<T>(start));
    if (rounds > 0) {
      ADAPTPOOL_UNROLL
      for (int64_t r = 0; r < kRows; ++r) totals[r] = bulks[r];
    }

    auto position = groups_.PositionsFrom(start);
    int64_t offset = first_row * args.row_bytes + start * position_bytes;
    for (; end - start >= group + groups_.margin; start += group, offset += step) {
      ADAPTPOOL_UNROLL
      for (int64_t r = 0, at = offset; r < kRows; ++r, at += row_bytes) {
        Prefetch(source_.values, at + kPrefetchBytes);
        totals[r] = Feed(totals[r], source_.values + at, at, position);
      }
      position = hn::Add(position, SetIndex<T>(group));
    }
    for (; start < end; start += group, offset += step) {
      const auto inside = hn::Lt(position, SetIndex<T>(end));
      ADAPTPOOL_UNROLL
      for (int64_t r = 0, at = offset; r < kRows; ++r, at += row_bytes) {
        const std::byte* values = source_.tail->Redirect(source_.values + at);
        totals[r] = Select(inside, Feed(totals[r], values, at, position), totals[r]);
      }
      position = hn::Add(position, SetIndex<T>(group));
    }

    const int64_t result_bytes = args.channels * kBytes<T>;
    const Partials out = args.out + (first_row * args.windows.count + window) * result_bytes;
    const int64_t bytes_apart = rows_apart * args.windows.count * result_bytes;
    if (kBlockLanes<T> > 1 && args.channels == 1) return StoreSingles(totals, out, bytes_apart);
    FoldGroups(totals, 0);
    ADAPTPOOL_UNROLL
    for (int64_t r = 0; r < kRows; ++r)
      StoreResult(totals[r], args.channels, out + r * bytes_apart);
  }

  // Leaves each channel's result in its lane of the first position.
  template <int64_t kRows>
  HWY_INLINE void FoldGroups([[maybe_unused]] Partial<T> (&rows)[kRows],
                             [[maybe_unused]] int first_fold) const {
#if HWY_TARGET != HWY_SCALAR
    for (int fold = first_fold; fold < groups_.folds; ++fold) {
      const auto values = hn::IndicesFromVec(Tag<T>(), partner_[fold]);
      const auto indices = hn::IndicesFromVec(Tag<I>(), partner_[fold]);
      ADAPTPOOL_UNROLL
      for (Partial<T>& row : rows) {
        row = R::Merge(row, {hn::TableLookupLanes(row.value, values),
                             hn::TableLookupLanes(row.index, indices)});
      }
    }
#endif
  }

  // With one channel, the rows share their folds: interleaving two vectors and merging the halves
  // folds both. A lone row stands in for the others, so that its cells merge in the same order.
  template <int64_t kRows>
  HWY_INLINE void StoreSingles(const Partial<T> (&rows)[kRows], Partials out,
                               int64_t row_bytes) const {
    constexpr int64_t kSide = kBlockLanes<T>;
    constexpr int64_t kStored = std::min(kSide, kRows);
    ADAPTPOOL_UNROLL
    for (int64_t first = 0; first < kRows; first += kSide) {
      const auto row = [first](int64_t i) { return (first + i) % kRows; };
      Partial<T> folded[1];
      if constexpr (kSide == 4) {
        folded[0] = Zip(Zip(rows[row(0)], rows[row(2)]), Zip(rows[row(1)], rows[row(3)]));
      } else {
        folded[0] = Zip(rows[row(0)], rows[row(1)]);
      }
      FoldGroups(folded, kSide / 2);
      std::byte lanes[2][kVectorBytes<T>];
      StorePartial<R::kIndexed>(folded[0], {lanes[0], lanes[1]});
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kStored; ++i) {
        const Partials to = out + (first + i) * row_bytes;
        std::memcpy(to.values, lanes[0] + i * kBytes<T>, sizeof(T));
        if constexpr (R::kIndexed) std::memcpy(to.indices, lanes[1] + i * kBytes<T>, sizeof(T));
      }
    }
  }

  static HWY_INLINE Partial<T> Zip(Partial<T> a, [[maybe_unused]] Partial<T> b) {
#if HWY_TARGET == HWY_SCALAR
    return a;
#else
    const Tag<T> d;
    const Tag<I> di;
    return R::Merge(
        {hn::InterleaveLower(d, a.value, b.value), hn::InterleaveLower(di, a.index, b.index)},
        {hn::InterleaveUpper(d, a.value, b.value), hn::InterleaveUpper(di, a.index, b.index)});
#endif
  }

  // Stores just one position, since the results after it may be there already.
  static HWY_INLINE void StoreResult(Partial<T> result, int64_t channels, Partials to) {
    StorePartial<R::kIndexed>(
        Select(hn::FirstN(Tag<T>(), channels), result, LoadPartial<R::kIndexed, T>(to)), to);
  }

  Feeder<R, T, kSecondPass> feeder_;
  Groups<T> groups_;
  IndexVec<T> partner_[kMaxFolds + 1];
  Source source_;
};

template <class Element, template <typename> class Reduction>
void Runs(const RunArgs& args) {
  if (args.source.indices == nullptr) return RunReducer<Element, Reduction, false>::Reduce(args);
  if constexpr (Reduction<typename Element::Lane>::kIndexed &&
                Element::kSize == sizeof(typename Element::Lane)) {
    RunReducer<Element, Reduction, true>::Reduce(args);
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
