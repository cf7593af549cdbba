// Reduces windows that are too narrow to fill a vector: see AcrossArgs and AlongArgs. Which of the
// two runs depends on the batch, so both must take a window's cells in the same order.

#if defined(ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/kernels/elements-inl.h"
#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"
#include "core/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <bool kFirst, class Feed, typename T, int64_t kMembers>
HWY_INLINE void TakeTaps(const Feed& feeder, Partials transposed, Teams& teams,
                         Partial<T> (&partials)[kMembers]) {
  ADAPTPOOL_UNROLL
  for (int64_t member = 0; member < kMembers; ++member) {
    const int64_t offset = static_cast<uint32_t>(teams.offsets[member]);
    const auto value = LoadBytes(Tag<T>(), transposed.values + offset);
    const auto index =
        feeder.IndexAt(transposed.indices, offset, SetIndex<T>(teams.positions[member]));
    partials[member] =
        kFirst ? feeder.First(value, index) : feeder.Feed(partials[member], value, index);
  }
  teams.offsets += kMembers;
  if constexpr (Feed::kIndexed) teams.positions += kMembers;
}

template <int64_t kMembers, typename T, class Feed>
HWY_INLINE void ReduceTeam(const Feed& feeder, Partials transposed, Teams& teams, Lookahead& ahead,
                           Partials& out) {
  const int32_t* const end = teams.offsets + *teams.widths++ * kMembers;
  Partial<T> partials[kMembers];
  TakeTaps<true>(feeder, transposed, teams, partials);
  while (teams.offsets != end) {
    if constexpr (kMembers > 1) ahead.Advance();
    TakeTaps<false>(feeder, transposed, teams, partials);
  }
  ADAPTPOOL_UNROLL
  for (int64_t member = 0; member < kMembers; ++member, out = out + kVectorBytes<T>) {
    StorePartial<Feed::kIndexed>(partials[member], out);
  }
}

// Reduces a transposed strip to a vector for each result, and moves `next` past its teams.
template <class R, typename T, bool kSecondPass>
HWY_NOINLINE void ReduceStrip(Partials transposed, int64_t results, Teams& next, Lookahead& cursor,
                              Partials out) {
  const Feeder<R, T, kSecondPass> feeder(0);
  StorePartial<kSecondPass>(feeder.Start(SetIndex<T>(0)), transposed);
  Teams teams = next;
  Lookahead ahead = cursor;
  for (; results >= kTeam; results -= kTeam)
    ReduceTeam<kTeam, T>(feeder, transposed, teams, ahead, out);
  for (; results > 0; --results) ReduceTeam<1, T>(feeder, transposed, teams, ahead, out);
  next = teams;
  cursor = ahead;
}

using TransposeFn = void (*)(EvenRows, int64_t, uint64_t, Lookahead&, std::byte*);

template <class R, typename T>
HWY_NOINLINE void Across(const AcrossArgs& args, int64_t element_bytes, TransposeFn transpose) {
  using Bits = hwy::MakeFloat<T>;
  const Source source = args.source;
  Lookahead& ahead = *source.ahead;
  const bool second_pass = source.indices != nullptr;
  const auto reduce = second_pass ? ReduceStrip<R, T, R::kIndexed> : ReduceStrip<R, T, false>;
  const Partials columns = args.transposed + kVectorBytes<T>;
  const int64_t result_bytes = args.results * kBytes<T>;

  for (int64_t row = 0; row < args.rows; row += kLanes<T>) {
    Teams teams = args.teams;
    Partials out = args.out + row * result_bytes;
    int64_t waiting = 0;
    for (const Strip& strip : args.strips) {
      const int64_t offset = row * args.row_bytes + strip.first_column * element_bytes;
      transpose({source.values + offset, args.row_bytes}, strip.columns, source.flip, ahead,
                columns.values);
      if (second_pass) {
        RowsToLanes<Native<Bits>, false>({source.indices + offset, args.row_bytes}, strip.columns,
                                         0, ahead, columns.indices);
      }
      reduce(args.transposed, strip.results, teams, ahead,
             args.reduced + waiting * kVectorBytes<T>);
      waiting += strip.results;
      if (!strip.flushes) continue;
      LanesToRows<Bits>(args.reduced.values, waiting, ahead, out.values, result_bytes);
      if constexpr (R::kIndexed) {
        LanesToRows<Bits>(args.reduced.indices, waiting, ahead, out.indices, result_bytes);
      }
      out = out + std::exchange(waiting, 0) * kBytes<T>;
    }
  }
}

template <class Element, class R>
void AcrossElements(const AcrossArgs& args) {
  Across<R, typename Element::Lane>(
      args, Element::kSize,
      args.source.flip != 0 ? RowsToLanes<Element, !R::kAverages> : RowsToLanes<Element, false>);
}

// Rows that start at listed elements. Loading blocks of them beats a hardware gather severalfold.
template <typename T>
struct ListedRows {
  HWY_INLINE const std::byte* operator[](int64_t row) const {
    return base + offsets[row] * kBytes<T>;
  }

  const std::byte* base;
  const int32_t* offsets;
};

template <class R, typename T, bool kSecondPass>
void AlongRow(const AlongArgs& args) {
  using I = Index<T>;
  constexpr int64_t kSide = kBlockLanes<T>;
  const Feeder<R, T, kSecondPass> feeder(args.source.flip);
  const Source source = args.source;
  Lookahead ahead = *source.ahead;
  const int64_t channels = args.channels;
  // Which columns of a block are cells of the lane's own channel, and how many.
  bool is_cell[kSide] = {};
  int64_t cells = 0;
  for (int64_t column = 0; column < kSide; column += channels, ++cells) is_cell[column] = true;

  for (int64_t i = 0; i < args.windows.count; i += kLanes<T>) {
    const auto end = LoadInt32<I>(args.windows.ends + i);
    auto position = LoadInt32<I>(args.windows.starts + i);
    Partial<T> partial = feeder.Start(position);
    for (int64_t tap = 0; tap < args.widest; tap += cells) {
      const int64_t offset = tap * channels * kBytes<T>;
      ahead.Advance<kSide * kVectorBytes<T>>();
      Vec<T> values[kSide];
      Vec<I> indices[kSide];
      LoadColumns<T>(ListedRows<T>{source.values + offset, args.offsets + i}, values);
      if constexpr (kSecondPass) {
        LoadColumns<I>(ListedRows<I>{source.indices + offset, args.offsets + i}, indices);
      }
      ADAPTPOOL_UNROLL
      for (int64_t column = 0; column < kSide; ++column) {
        if (!is_cell[column]) continue;
        auto index = position;
        if constexpr (kSecondPass) index = hn::Add(index, indices[column]);
        partial =
            Select(hn::Lt(position, end), feeder.Feed(partial, values[column], index), partial);
        position = hn::Add(position, SetIndex<T>(1));
      }
    }
    StorePartial<R::kIndexed>(partial, args.out + i * kBytes<T>);
  }
  *source.ahead = ahead;
}

template <class R, typename T>
void Along(const AlongArgs& args) {
  args.source.indices ? AlongRow<R, T, R::kIndexed>(args) : AlongRow<R, T, false>(args);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
