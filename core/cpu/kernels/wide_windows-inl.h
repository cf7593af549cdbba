// Reduces wide windows, whose cells are contiguous: see SpanArgs.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_WIDE_WINDOWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_WIDE_WINDOWS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_WIDE_WINDOWS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_WIDE_WINDOWS_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/long_windows-inl.h"
#include "core/cpu/kernels/reductions-inl.h"
#include "core/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// A window is reduced group by group to one vector, which is then folded in half until one position
// is left.
template <class Element, template <typename> class Reduction, bool kSecondPass>
class WideReducer {
 public:
  static void Reduce(const SpanArgs& args) {
    WideReducer reducer(args.source, args.channels);
    const Spans windows = args.windows;
    // Rows are taken several at a time, except those that end too near the end of the input.
    int64_t rows = args.rows;
    const int64_t row_end = windows.ends[windows.count - 1] * args.channels * Element::kSize;
    while (rows > 0 &&
           !args.source.tail->IsClear(args.source.values, (rows - 1) * args.row_bytes + row_end))
      --rows;
    const int64_t sets = rows / kStreams;
    const bool is_long = reducer.CutOf(windows, 0).rounds > 0;
    if (windows.count == 1 && args.channels == 1 && !is_long) {
      ReduceWholeRows(args, sets);
    } else {
      for (int64_t row = 0; row < sets; ++row) reducer.ReduceRows<kStreams>(args, row, sets);
    }
    for (int64_t row = sets * kStreams; row < args.rows; ++row) {
      is_long ? reducer.ReduceLongWindows(args, row) : reducer.ReduceRows<1>(args, row, 0);
    }
  }

 private:
  using T = typename Element::Lane;
  using I = Index<T>;
  using R = Reduction<T>;
  using LongParts = LongPartReducer<Element, Reduction, kSecondPass>;

  // A long part counts positions from its own start, and then corrects the indices of its results.
  static constexpr bool kHasLongParts = R::kIndexed || !R::kTakesPositions;
  static constexpr int kMaxFolds = std::bit_width(static_cast<uint64_t>(kLanes<T>)) - 1;

  HWY_INLINE WideReducer(const Source& source, int64_t channels)
      : feeder_(source.flip), groups_(channels), source_(source) {
    ADAPTPOOL_UNROLL
    for (int fold = 0; fold < kMaxFolds; ++fold) {
      partner_[fold] = hn::And(hn::Add(hn::Iota(Tag<I>(), 0), SetIndex<T>(channels << fold)),
                               SetIndex<T>(kLanes<T> - 1));
    }
  }

  HWY_INLINE Partial<T> Feed(Partial<T> partial, const std::byte* values, int64_t offset,
                             IndexVec<T> position) const {
    return feeder_.Feed(partial, Element::Load(values),
                        feeder_.IndexAt(source_.indices, offset, position));
  }

  // A window as the rounds of its long part, whole groups from position `rest` on, and what is
  // left.
  struct Cut {
    int64_t start;
    int64_t rounds;
    int64_t rest;
    int64_t groups;
    int64_t end;
  };

  // Where some rows' cells start, and where the results of one of their windows go.
  struct Rows {
    int64_t offset;
    int64_t bytes_apart;
    Partials out;
    int64_t out_bytes_apart;
  };

  HWY_INLINE Cut CutOf(const Spans& windows, int64_t window) const {
    const int64_t start = windows.starts[window];
    const int64_t end = windows.ends[window];
    const int64_t groups = std::max<int64_t>(end - start - groups_.margin, 0) >> groups_.folds;
    if (!kHasLongParts || groups < kLeastLongGroups) return {start, 0, start, groups, end};
    const int64_t rounds = groups / kRoundGroups;
    return {start, rounds, start + rounds * kRoundGroups * groups_.positions, groups % kRoundGroups,
            end};
  }

  static HWY_INLINE Rows RowsOf(const SpanArgs& args, int64_t first, int64_t apart) {
    const int64_t out_row_bytes = args.windows.count * args.channels * kBytes<T>;
    return {first * args.row_bytes, apart * args.row_bytes, args.out + first * out_row_bytes,
            apart * out_row_bytes};
  }

  // It takes copies, so that the members can stay in registers.
  static HWY_INLINE void ReduceLongParts(const SpanArgs& args, Groups<T> groups,
                                         std::span<const LongPart> parts, Partial<T>* totals) {
    if constexpr (kHasLongParts) LongParts(args.source, groups).Reduce(parts, totals);
  }

  // The rows share the bookkeeping, which for a short window is most of the work. Each is part of
  // a stream.
  template <int64_t kRows>
  HWY_INLINE void ReduceRows(const SpanArgs& args, int64_t first_row, int64_t rows_apart) {
    const Spans windows = args.windows;
    Rows rows = RowsOf(args, first_row, rows_apart);
    for (int64_t window = 0; window < windows.count; ++window) {
      const Cut cut = CutOf(windows, window);
      Partial<T> totals[kRows];
      if (cut.rounds > 0) {
        LongPart parts[kRows];
        for (int64_t i = 0; i < kRows; ++i)
          parts[i] = {rows.offset + i * rows.bytes_apart, cut.start, cut.rounds};
        ReduceLongParts(args, groups_, parts, totals);
      }
      Finish<kRows>(cut, rows, cut.rounds > 0 ? totals : nullptr);
      rows.out = rows.out + groups_.channels * kBytes<T>;
    }
  }

  // Each row is one short window of one channel. So much is then constant that the rest fits the
  // registers.
  static HWY_NOINLINE void ReduceWholeRows(const SpanArgs& args, int64_t sets) {
    WideReducer reducer(args.source, 1);
    const Cut cut = reducer.CutOf(args.windows, 0);
    const int64_t row_bytes = args.row_bytes;
    for (Rows rows = RowsOf(args, 0, sets); sets > 0; --sets) {
      reducer.Finish<kStreams>(cut, rows, nullptr);
      rows.offset += row_bytes;
      rows.out = rows.out + kBytes<T>;
    }
  }

  // The streams are windows of one row.
  HWY_INLINE void ReduceLongWindows(const SpanArgs& args, int64_t row) {
    const Spans windows = args.windows;
    const int64_t apart = (windows.count + kStreams - 1) / kStreams;
    for (int64_t first = 0; first < apart; ++first) {
      LongPart parts[kStreams];
      int64_t count = 0;
      for (int64_t window = first; window < windows.count; window += apart) {
        parts[count++] = {row * args.row_bytes, windows.starts[window],
                          CutOf(windows, window).rounds};
      }
      Partial<T> totals[kStreams];
      ReduceLongParts(args, groups_, {parts, parts + count}, totals);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t window = first + i * apart;
        Rows rows = RowsOf(args, row, 0);
        rows.out = rows.out + window * groups_.channels * kBytes<T>;
        Finish<1>(CutOf(windows, window), rows, parts[i].rounds > 0 ? totals + i : nullptr);
      }
    }
  }

  // Reduces what follows each row's long part, if it has one, and stores the results. The rows are
  // streams, so only a window's end is prefetched. Only a lone row may end near the input's end.
  template <int64_t kRows>
  HWY_INLINE void Finish(const Cut& cut, const Rows& rows, const Partial<T>* parts) {
    const int64_t position_bytes = groups_.channels * Element::kSize;
    const int64_t step = groups_.positions * position_bytes;
    const auto group = SetIndex<T>(groups_.positions);
    Partial<T> totals[kRows];
    ADAPTPOOL_UNROLL
    for (int64_t r = 0; r < kRows; ++r)
      totals[r] = parts ? parts[r] : feeder_.Start(SetIndex<T>(cut.rest));

    auto position = groups_.PositionsFrom(cut.rest);
    int64_t offset = rows.offset + cut.rest * position_bytes;
    for (const int64_t end = offset + cut.groups * step; offset != end; offset += step) {
      ADAPTPOOL_UNROLL
      for (int64_t r = 0, at = offset; r < kRows; ++r, at += rows.bytes_apart) {
        totals[r] = Feed(totals[r], source_.values + at, at, position);
      }
      position = hn::Add(position, group);
    }
    for (const int64_t end = rows.offset + cut.end * position_bytes; offset < end; offset += step) {
      const auto inside = hn::Lt(position, SetIndex<T>(cut.end));
      ADAPTPOOL_UNROLL
      for (int64_t r = 0, at = offset; r < kRows; ++r, at += rows.bytes_apart) {
        const std::byte* values = source_.values + at;
        if (kPrefetchesStreams && !parts) Prefetch(values, source_.prefetch_distance);
        if constexpr (kRows == 1) values = source_.tail->Redirect(values);
        totals[r] = Select(inside, Feed(totals[r], values, at, position), totals[r]);
      }
      position = hn::Add(position, group);
    }

    if (kBlockLanes<T> > 1 && groups_.channels == 1)
      return StoreSingles(totals, rows.out, rows.out_bytes_apart);
    FoldGroups(totals);
    ADAPTPOOL_UNROLL
    for (int64_t r = 0; r < kRows; ++r)
      StoreResult(totals[r], groups_.channels, rows.out + r * rows.out_bytes_apart);
  }

  // Leaves each channel's result in its lane of the first position.
  template <int64_t kRows>
  HWY_INLINE void FoldGroups(Partial<T> (&rows)[kRows]) const {
    for (int fold = 0; fold < groups_.folds; ++fold) {
      ADAPTPOOL_UNROLL
      for (Partial<T>& row : rows) row = Folded(row, fold);
    }
  }

  HWY_INLINE Partial<T> Folded(Partial<T> row, [[maybe_unused]] int fold) const {
#if HWY_TARGET == HWY_SCALAR
    return row;
#else
    return R::Merge(
        row, {hn::TableLookupLanes(row.value, hn::IndicesFromVec(Tag<T>(), partner_[fold])),
              hn::TableLookupLanes(row.index, hn::IndicesFromVec(Tag<I>(), partner_[fold]))});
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
      Partial<T> folded;
      if constexpr (kSide == 4) {
        folded = Zip(Zip(rows[row(0)], rows[row(2)]), Zip(rows[row(1)], rows[row(3)]));
      } else {
        folded = Zip(rows[row(0)], rows[row(1)]);
      }
      ADAPTPOOL_UNROLL
      for (int fold = kSide / 2; fold < kMaxFolds; ++fold) folded = Folded(folded, fold);
      std::byte lanes[2][kVectorBytes<T>];
      StorePartial<R::kIndexed>(folded, {lanes[0], lanes[1]});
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
void Wide(const SpanArgs& args) {
  using T = typename Element::Lane;
  if (args.source.indices == nullptr) return WideReducer<Element, Reduction, false>::Reduce(args);
  if constexpr (Reduction<T>::kIndexed && Element::kSize == sizeof(T)) {
    WideReducer<Element, Reduction, true>::Reduce(args);
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
