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
    const Spans windows = args.windows;
    const int64_t out_step = args.channels * kBytes<T>;
    Partials out = args.out;
    for (int64_t row = 0, end = args.rows, stride = args.row_bytes; row < end; ++row) {
      for (int64_t window = 0; window < windows.count; ++window) {
        const Partial<T> lanes =
            reducer.ReduceRun(row * stride, windows.starts[window], windows.ends[window]);
        StorePartial<R::kIndexed>(reducer.ReduceLanes(lanes), out);
        out = out + out_step;
      }
    }
  }

 private:
  using T = typename Element::Lane;
  using I = Index<T>;

  static constexpr int64_t kUnroll = 4;
  // Additions into each accumulator before it is carried into the total.
  static constexpr int64_t kChunk = 16;
  static constexpr int kMaxFolds = std::bit_width(static_cast<uint64_t>(kLanes<T>)) - 1;
  static constexpr int64_t kPrefetchBytes = 2048;

  HWY_INLINE explicit RunReducer(const RunArgs& args)
      : feeder_(args.source),
        source_(args.source),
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

  HWY_INLINE Partial<T> ReduceRun(int64_t row, int64_t start, int64_t end) const {
    const int64_t step = group_ * position_bytes_;
    const auto group = SetIndex<T>(group_);
    const Partial<T> empty = feeder_.Start(SetIndex<T>(start));
    auto position = hn::Add(lane_position_, SetIndex<T>(start));
    int64_t offset = row + start * position_bytes_;
    int64_t left = end - start;

    Partial<T> total = empty;
    while (left >= kUnroll * group_ + margin_) {
      Partial<T> partials[kUnroll] = {empty, empty, empty, empty};
      const int64_t rounds = std::min(kChunk, (left - margin_) / kUnroll >> folds_);
      for (int64_t round = 0; round < rounds; ++round) {
        ADAPTPOOL_UNROLL
        for (int64_t line = 0; line < kUnroll * kLanes<T> * Element::kSize; line += kCacheLine) {
          Prefetch(source_.values, offset + kPrefetchBytes + line);
        }
        ADAPTPOOL_UNROLL
        for (int64_t v = 0; v < kUnroll; ++v) {
          partials[v] = Feed(partials[v], source_.values + offset, offset, position);
          position = hn::Add(position, group);
          offset += step;
        }
      }
      left -= rounds * kUnroll * group_;
      const Partial<T> chunk =
          R::Merge(R::Merge(partials[0], partials[1]), R::Merge(partials[2], partials[3]));
      total = kSecondPass ? R::Merge(total, chunk) : R::Carry(total, chunk);
    }
    const auto limit = SetIndex<T>(end);
    for (; left > 0; left -= group_) {
      Prefetch(source_.values, offset + kPrefetchBytes);
      const std::byte* values = source_.tail->Redirect(source_.values + offset);
      total = Select(hn::Lt(position, limit), Feed(total, values, offset, position), total);
      position = hn::Add(position, group);
      offset += step;
    }
    return total;
  }

  // Leaves each channel's result in its lane of the first position.
  HWY_INLINE Partial<T> ReduceLanes(Partial<T> lanes) const {
#if HWY_TARGET != HWY_SCALAR
    ADAPTPOOL_UNROLL
    for (int fold = 0; fold < kMaxFolds; ++fold) {
      if (fold == folds_) break;
      lanes = R::Merge(
          lanes, {hn::TableLookupLanes(lanes.value, hn::IndicesFromVec(Tag<T>(), partner_[fold])),
                  hn::TableLookupLanes(lanes.index, hn::IndicesFromVec(Tag<I>(), partner_[fold]))});
    }
#endif
    return lanes;
  }

  Feeder<R, T, kSecondPass> feeder_;
  IndexVec<T> lane_position_;
  IndexVec<T> partner_[kMaxFolds + 1];
  Source source_;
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
