// Reduces narrow windows, one row to a lane: see TransposedArgs. The batch chooses among the
// kernels for narrow windows, so all must take a window's cells in the same order.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_NARROW_TRANSPOSED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_TRANSPOSED_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_TRANSPOSED_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_NARROW_TRANSPOSED_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/elements-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"
#include "core/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <bool kFirst, class Feed, typename T, int64_t kMembers>
HWY_INLINE void TakeTerms(const Feed& feeder, Partials transposed, Teams& teams,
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
  if constexpr (Feed::kTakesPositions) teams.positions += kMembers;
}

template <bool kWithIndex, typename T, int64_t kMembers>
HWY_INLINE void StoreTeam(const Partial<T> (&partials)[kMembers], Partials out, int64_t row_bytes) {
  if constexpr (kMembers == 1) {
    StorePartial<kWithIndex>(partials[0], out);
  } else {
    Vec<T> values[kMembers];
    IndexVec<T> indices[kMembers];
    ADAPTPOOL_UNROLL
    for (int64_t member = 0; member < kMembers; ++member) {
      values[member] = partials[member].value;
      indices[member] = partials[member].index;
    }
    StoreColumns<T>(values, out.values, row_bytes);
    if constexpr (kWithIndex) StoreColumns<Index<T>>(indices, out.indices, row_bytes);
  }
}

// How far a vector of rows has been reduced.
struct Progress {
  Teams teams;
  Partials out;  // Of the first row.
  int64_t results = 0;
};

// Reduces the next `count` teams from their transposed strip.
template <class R, typename T, bool kSecondPass, int64_t kMembers>
HWY_NOINLINE void ReduceStrip(const TransposedArgs& args, int64_t count, Progress& progress) {
  const Feeder<R, T, kSecondPass> feeder(0);
  const Partials transposed = args.transposed;
  StorePartial<kSecondPass>(feeder.Start(SetIndex<T>(0)), transposed);
  const int64_t row_bytes = args.out_row_bytes;
  const int64_t last = std::max<int64_t>(args.results - kMembers, 0);
  auto [teams, out, results] = progress;
  for (; count > 0; --count, results += kMembers) {
    const int32_t* const end = teams.offsets + *teams.widths++ * kMembers;
    Partial<T> partials[kMembers];
    TakeTerms<true>(feeder, transposed, teams, partials);
    while (teams.offsets != end) TakeTerms<false>(feeder, transposed, teams, partials);
    StoreTeam<R::kIndexed>(partials, out + std::min(results, last) * kBytes<T>, row_bytes);
  }
  progress = {teams, out, results};
}

using TransposeFn = void (*)(EvenRows, int64_t, ColumnFlips, int64_t, std::byte*);

template <class R, typename T, int64_t kMembers>
HWY_NOINLINE void Transposed(const TransposedArgs& args, int64_t element_bytes,
                             TransposeFn transpose) {
  const Source source = args.source;
  const bool second_pass = source.indices != nullptr;
  const auto reduce =
      second_pass ? ReduceStrip<R, T, R::kIndexed, kMembers> : ReduceStrip<R, T, false, kMembers>;
  const Partials columns = args.transposed + kVectorBytes<T>;
  for (int64_t row = 0; row < args.rows; row += kLanes<T>) {
    Progress progress = {args.teams, args.out + row * args.out_row_bytes};
    for (const Strip& strip : args.strips) {
      const int64_t offset = row * args.row_bytes + strip.first_column * element_bytes;
      // What the strips before this one read, in the other rows.
      const int64_t skipped = (kLanes<T> - 1) * strip.first_column * element_bytes;
      const ColumnFlips flips = {source.flip,
                                 args.column_flips + (args.column_flips ? strip.first_column : 0)};
      transpose({source.values + offset, args.row_bytes}, strip.columns, flips,
                source.prefetch_distance + skipped, columns.values);
      if (second_pass) {
        RowsToLanes<Native<T>, Flips::kNone>({source.indices + offset, args.row_bytes},
                                             strip.columns, {}, 0, columns.indices);
      }
      reduce(args, strip.teams, progress);
    }
  }
}

template <class Element, class R>
void TransposedElements(const TransposedArgs& args) {
  using T = typename Element::Lane;
  const auto reduce = args.results == 1 ? Transposed<R, T, 1> : Transposed<R, T, kTeam>;
  constexpr Flips kFlips = R::kSums ? Flips::kNone : Flips::kSame;
  reduce(args, Element::kSize,
         args.source.flip != 0 ? RowsToLanes<Element, kFlips> : RowsToLanes<Element, Flips::kNone>);
}

// A cell gets its rank once, as it is transposed, however many windows have it.
template <class Element>
void TransposedRankedInput(const TransposedArgs& args) {
  using R = Max<int32_t>;
  const auto reduce = args.results == 1 ? Transposed<R, int32_t, 1> : Transposed<R, int32_t, kTeam>;
  reduce(args, Element::kSize, RowsToLanes<Element, Flips::kByColumn>);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
