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

#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// A vector holds a *group* of whole positions, a power of two of them, with their channels side by
// side. A run is reduced group by group to one vector, which is then folded in half until one
// position is left. Lanes past the group are computed, and never used.
template <class Element, class R, bool kSecondPass>
class RunReducer {
 public:
  static void Reduce(const RunArgs& args) {
    const RunReducer reducer(args);
    int64_t row = 0;
    for (; row + kUnroll <= args.rows; row += kUnroll) reducer.ReduceRows<kUnroll>(args, row);
    for (; row < args.rows; ++row) reducer.ReduceRows<1>(args, row);
  }

 private:
  using T = typename Element::Lane;
  using I = Index<T>;

  static constexpr int64_t kUnroll = 4;
  // Additions into each accumulator before it is carried into the total.
  static constexpr int64_t kChunk = 16;
  static constexpr int kMaxFolds = std::bit_width(static_cast<uint64_t>(kLanes<T>)) - 1;
  static constexpr int64_t kPrefetchBytes = 4096;

  HWY_INLINE explicit RunReducer(const RunArgs& args)
      : feeder_(args.source),
        source_(args.source),
        tail_(*args.source.tail),
        position_bytes_(args.channels * Element::kSize),
        folds_(static_cast<int>(std::bit_width(static_cast<uint32_t>(kLanes<T>) /
                                               static_cast<uint32_t>(args.channels) / 2))),
        group_(int64_t{1} << folds_),
        margin_(group_ * args.channels < kLanes<T> ? group_ : 0) {
    const Tag<I> di;
    // Counting the multiples of `channels` up to each lane spares a division.
    lane_position_ = hn::Zero(di);
    for (int64_t lane = args.channels; lane < kLanes<T>; lane += args.channels) {
      const auto reached = hn::Gt(hn::Iota(di, 1), SetIndex<T>(lane));
      lane_position_ = hn::Sub(lane_position_, hn::VecFromMask(di, reached));
    }
    ADAPTPOOL_UNROLL
    for (int fold = 0; fold < kMaxFolds; ++fold) {
      partner_[fold] = hn::And(hn::Add(hn::Iota(di, 0), SetIndex<T>(args.channels << fold)),
                               SetIndex<T>(kLanes<T> - 1));
    }
  }

  HWY_INLINE Partial<T> Feed(Partial<T> partial, const std::byte* values, int64_t offset,
                             IndexVec<T> position) const {
    return feeder_.Feed(partial, Element::Load(values),
                        feeder_.IndexAt(source_.indices, offset, position));
  }

  // Several rows share the bookkeeping, which for a short run is most of the work.
  template <int64_t kRows>
  HWY_INLINE void ReduceRows(const RunArgs& args, int64_t first_row) const {
    const Spans windows = args.windows;
    const int64_t row_bytes = args.row_bytes;
    const int64_t channels = args.channels;
    const int64_t result_bytes = channels * kBytes<T>;
    const Partials out = args.out + first_row * windows.count * result_bytes;
    const int64_t step = group_ * position_bytes_;
    for (int64_t window = 0; window < windows.count; ++window) {
      int64_t start = windows.starts[window];
      const int64_t end = windows.ends[window];
      Partial<T> totals[kRows];

      ADAPTPOOL_UNROLL
      for (int64_t r = 0; r < kRows; ++r) {
        totals[r] = feeder_.Start(SetIndex<T>(start));
      }
      // Joining several accumulators costs more than a short run gains by them.
      if (const int64_t rounds = (end - start - margin_) / kUnroll >> folds_; rounds >= 3) {
        Partial<T> bulk[kRows];
        for (int64_t r = 0; r < kRows; ++r)
          ReduceBulk((first_row + r) * row_bytes, start, rounds, bulk[r]);
        ADAPTPOOL_UNROLL
        for (int64_t r = 0; r < kRows; ++r) totals[r] = bulk[r];
        start += rounds * kUnroll * group_;
      }

      auto position = hn::Add(lane_position_, SetIndex<T>(start));
      int64_t offset = first_row * row_bytes + start * position_bytes_;
      for (; start < end; start += group_, offset += step) {
        const bool whole = end - start >= group_ + margin_;
        const auto inside = hn::Lt(position, SetIndex<T>(end));
        ADAPTPOOL_UNROLL
        for (int64_t r = 0; r < kRows; ++r)
          Prefetch(source_.values, offset + r * row_bytes + kPrefetchBytes);
        if (whole) {
          ADAPTPOOL_UNROLL
          for (int64_t r = 0, at = offset; r < kRows; ++r, at += row_bytes) {
            totals[r] = Feed(totals[r], source_.values + at, at, position);
          }
        } else {
          ADAPTPOOL_UNROLL
          for (int64_t r = 0, at = offset; r < kRows; ++r, at += row_bytes) {
            const std::byte* values = tail_.Redirect(source_.values + at);
            totals[r] = Select(inside, Feed(totals[r], values, at, position), totals[r]);
          }
        }
        position = hn::Add(position, SetIndex<T>(group_));
      }

      FoldGroups(totals);
      ADAPTPOOL_UNROLL
      for (int64_t r = 0; r < kRows; ++r) {
        StoreResult(totals[r], channels, out + (r * windows.count + window) * result_bytes);
      }
    }
  }

  // Reduces `rounds` times kUnroll groups.
  HWY_NOINLINE void ReduceBulk(int64_t row, int64_t start, int64_t rounds,
                               Partial<T>& result) const {
    const int64_t step = group_ * position_bytes_;
    const auto group = SetIndex<T>(group_);
    const Partial<T> empty = feeder_.Start(SetIndex<T>(start));
    auto position = hn::Add(lane_position_, SetIndex<T>(start));
    int64_t offset = row + start * position_bytes_;
    Partial<T> total = empty;
    for (; rounds > 0; rounds -= kChunk) {
      Partial<T> partials[kUnroll] = {empty, empty, empty, empty};
      for (int64_t left = std::min(kChunk, rounds); left > 0; --left) {
        ADAPTPOOL_UNROLL
        for (int64_t line = 0; line < kUnroll * kLanes<T> * Element::kSize; line += kCacheLine) {
          Prefetch(source_.values, offset + kPrefetchBytes + line);
        }
        ADAPTPOOL_UNROLL
        for (Partial<T>& partial : partials) {
          partial = Feed(partial, source_.values + offset, offset, position);
          position = hn::Add(position, group);
          offset += step;
        }
      }
      const Partial<T> chunk =
          R::Merge(R::Merge(partials[0], partials[1]), R::Merge(partials[2], partials[3]));
      total = kSecondPass ? R::Merge(total, chunk) : R::Carry(total, chunk);
    }
    result = total;
  }

  // Leaves each channel's result in its lane of the first position.
  template <int64_t kRows>
  HWY_INLINE void FoldGroups([[maybe_unused]] Partial<T> (&rows)[kRows]) const {
#if HWY_TARGET != HWY_SCALAR
    for (int fold = 0; fold < folds_; ++fold) {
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

  // Stores just one position, since the results after it may be there already.
  static HWY_INLINE void StoreResult(Partial<T> result, int64_t channels, Partials to) {
    if (channels == 1) {
      const T value = hn::GetLane(result.value);
      const I index = hn::GetLane(result.index);
      std::memcpy(to.values, &value, sizeof(T));
      if constexpr (R::kIndexed) std::memcpy(to.indices, &index, sizeof(T));
    } else {
      StorePartial<R::kIndexed>(
          Select(hn::FirstN(Tag<T>(), channels), result, LoadPartial<R::kIndexed, T>(to)), to);
    }
  }

  Feeder<R, T, kSecondPass> feeder_;
  IndexVec<T> lane_position_;
  IndexVec<T> partner_[kMaxFolds + 1];
  Source source_;
  const InputTail& tail_;
  int64_t position_bytes_;
  int folds_;
  int64_t group_;
  // Positions that must follow a group for its vector to lie inside the run.
  int64_t margin_;
};

template <class Element, class R>
void Runs(const RunArgs& args) {
  if (args.source.indices == nullptr) return RunReducer<Element, R, false>::Reduce(args);
  if constexpr (R::kIndexed && Element::kSize == sizeof(typename Element::Lane)) {
    RunReducer<Element, R, true>::Reduce(args);
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
