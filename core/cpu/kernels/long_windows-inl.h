// Reduces most of each long window, several at a time, each to one vector. wide_windows-inl.h does
// the rest.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_LONG_WINDOWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_LONG_WINDOWS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_LONG_WINDOWS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_LONG_WINDOWS_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/cpu/kernels/elements-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// A vector holds a *group* of whole positions, a power of two of them, with their channels side by
// side. Lanes past the group are computed, and never used.
template <typename T>
struct Groups {
  HWY_INLINE explicit Groups(int64_t its_channels)
      : channels(its_channels),
        folds(static_cast<int>(std::bit_width(static_cast<uint32_t>(kLanes<T>) /
                                              static_cast<uint32_t>(channels) / 2))),
        positions(int64_t{1} << folds),
        margin(positions * channels < kLanes<T> ? positions : 0) {
    const Tag<Index<T>> di;
    // Counting the multiples of `channels` up to each lane spares a division.
    lane_position = hn::Zero(di);
    for (int64_t lane = channels; lane < kLanes<T>; lane += channels) {
      const auto reached = hn::Gt(hn::Iota(di, 1), SetIndex<T>(lane));
      lane_position = hn::Sub(lane_position, hn::VecFromMask(di, reached));
    }
  }

  HWY_INLINE IndexVec<T> PositionsFrom(int64_t start) const {
    return hn::Add(lane_position, SetIndex<T>(start));
  }

  int64_t channels;
  int folds;  // How often a group halves.
  int64_t positions;
  // Positions that must follow a group for its vector to lie inside the window.
  int64_t margin;
  IndexVec<T> lane_position;
};

// The start of a window in one row, in whole *rounds* of kRoundGroups groups.
struct LongPart {
  int64_t row;  // In bytes.
  int64_t start;
  int64_t rounds;
};

inline constexpr int64_t kRoundGroups = 4;

template <class Element, template <typename> class Reduction, bool kSecondPass>
class LongPartReducer {
 public:
  using T = typename Element::Lane;

  HWY_INLINE LongPartReducer(const Source& source, const Groups<T>& groups)
      : source_(source), groups_(groups), position_bytes_(groups.channels * Element::kSize) {}

  // A part's total is the same whichever others it is reduced with.
  HWY_NOINLINE void Reduce(std::span<const LongPart> parts, Partial<T>* totals) const {
    const auto is_long = [](const LongPart& part) { return part.rounds >= kLongRounds; };
    if (parts.size() == kStreams && std::ranges::none_of(parts, is_long)) {
      return ReduceTogether(parts.data(), totals);
    }
    for (const LongPart& part : parts) {
      is_long(part) ? ReduceAsStreams(part, *totals++)
                    : ReduceFrom<1>(0, part.rounds, &part, totals++);
    }
  }

 private:
  using R = Reduction<T>;

  // Rounds that are reduced in registers, before they are accumulated into the total. Only a sum
  // needs a limit.
  static constexpr int64_t kChunk = R::kSums ? 8 : INT32_MAX;
  static constexpr int64_t kPrefetchBytes = 8192;
  // Such a part is kStreams streams by itself. Short streams are slower than one. It counts lanes,
  // since the tile decides whether a row is read as elements or as lanes.
  static constexpr int64_t kLongRounds = (128 << 10) / (kRoundGroups * kVectorBytes<T>);

  HWY_INLINE void ReduceAsStreams(const LongPart& part, Partial<T>& total) const {
    const int64_t rounds = part.rounds / kStreams;
    LongPart streams[kStreams];
    for (int64_t i = 0; i < kStreams; ++i) {
      streams[i] = {part.row, part.start + i * rounds * kRoundGroups * groups_.positions, rounds};
    }
    streams[kStreams - 1].rounds += part.rounds % kStreams;
    Partial<T> totals[kStreams];
    ReduceTogether(streams, totals);
    static_assert(kStreams == 4);
    total = R::Merge(R::Merge(totals[0], totals[1]), R::Merge(totals[2], totals[3]));
  }

  HWY_INLINE void ReduceTogether(const LongPart* parts, Partial<T>* totals) const {
    const auto [least, most] =
        std::ranges::minmax(std::span(parts, kStreams), {}, &LongPart::rounds);
    const int64_t shared =
        least.rounds == most.rounds || !R::kSums ? least.rounds : least.rounds / kChunk * kChunk;
    ReduceFrom<kStreams>(0, shared, parts, totals);
    for (int64_t i = 0; shared < most.rounds && i < kStreams; ++i) {
      ReduceFrom<1>(shared, parts[i].rounds, parts + i, totals + i);
    }
  }

  // Reduces rounds [first, last) of each part, which take turns.
  template <int64_t kParts>
  HWY_NOINLINE void ReduceFrom(int64_t first, int64_t last, const LongPart* parts,
                               Partial<T>* totals) const {
    for (int64_t round = first; round < last; round += kChunk) {
      const int64_t skipped = round * kRoundGroups * groups_.positions;
      int64_t offsets[kParts];
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kParts; ++i) {
        offsets[i] = parts[i].row + (parts[i].start + skipped) * position_bytes_;
      }
      Partial<T> chunks[kParts];
      ReduceChunks(offsets, std::min(kChunk, last - round), chunks);
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kParts; ++i) {
        if constexpr (R::kIndexed) {
          chunks[i].index = hn::Add(chunks[i].index, SetIndex<T>(parts[i].start + skipped));
        }
        if (round > 0) {
          chunks[i] =
              kSecondPass ? R::Merge(totals[i], chunks[i]) : R::Accumulate(totals[i], chunks[i]);
        }
        totals[i] = chunks[i];
      }
    }
  }

  // A round reads kSparsePrefetchStep bytes at most.
  template <int64_t kParts>
  HWY_INLINE void PrefetchRound(int64_t offset) const {
    if constexpr (kPrefetchesStreams || kParts == 1)
      Prefetch(source_.values + offset, kPrefetchBytes);
  }

  // The results' indices count from the start of each chunk.
  template <int64_t kParts>
  HWY_INLINE void ReduceChunks(const int64_t (&offsets)[kParts], int64_t rounds,
                               Partial<T> (&results)[kParts]) const {
    if constexpr (kHasCompact<Element> && !R::kIndexed) {
      if (groups_.margin == 0) return ReduceCompactChunks(offsets, rounds, results);
    }
    // Indices settle every tie, so the order is free. Without them, a max keeps the first of two
    // zeros only if it has one chain, wherever its chunks end.
    constexpr int64_t kChains = R::kSums ? 2 : R::kIndexed && kParts == 1 ? kRoundGroups : 1;
    const Feeder<R, T, kSecondPass> feeder(source_.flip);
    const int64_t step = groups_.positions * position_bytes_;
    const auto group = SetIndex<T>(groups_.positions);
    auto position = groups_.lane_position;
    Partial<T> chains[kParts][kChains];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kParts * kChains; ++i) {
      chains[i / kChains][i % kChains] = feeder.Start(SetIndex<T>(0));
    }
    for (int64_t done = 0; rounds > 0; --rounds) {
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kParts; ++i) PrefetchRound<kParts>(offsets[i] + done);
      ADAPTPOOL_UNROLL
      for (int64_t g = 0; g < kRoundGroups; ++g, done += step) {
        ADAPTPOOL_UNROLL
        for (int64_t i = 0; i < kParts; ++i) {
          Partial<T>& chain = chains[i][g % kChains];
          chain = feeder.Feed(chain, Element::Load(source_.values + offsets[i] + done),
                              feeder.IndexAt(source_.indices, offsets[i] + done, position));
        }
        position = hn::Add(position, group);
      }
    }
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kParts; ++i) {
      results[i] = chains[i][0];
      ADAPTPOOL_UNROLL
      for (int64_t c = 1; c < kChains; ++c) results[i] = R::Merge(results[i], chains[i][c]);
    }
  }

  // Groups that fill their vectors lie end to end, so a compact vector holds several.
  template <int64_t kParts>
  HWY_INLINE void ReduceCompactChunks(const int64_t (&offsets)[kParts], int64_t rounds,
                                      Partial<T> (&results)[kParts]) const {
    using Cell = typename Compact<Element>::Cell;
    using Lane = typename Cell::Lane;
    constexpr int64_t kGroups = kLanes<Lane> / kLanes<T>;
    const Feeder<Reduction<Lane>, Lane, false> feeder(source_.flip);
    const auto no_index = SetIndex<Lane>(0);
    Partial<Lane> chains[kParts];
    ADAPTPOOL_UNROLL
    for (Partial<Lane>& chain : chains) chain = feeder.Start(no_index);
    for (int64_t done = 0; rounds > 0; --rounds) {
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kParts; ++i) PrefetchRound<kParts>(offsets[i] + done);
      ADAPTPOOL_UNROLL
      for (int64_t g = 0; g < kRoundGroups; g += kGroups, done += kLanes<Lane> * Cell::kSize) {
        ADAPTPOOL_UNROLL
        for (int64_t i = 0; i < kParts; ++i) {
          chains[i] =
              feeder.Feed(chains[i], Cell::Load(source_.values + offsets[i] + done), no_index);
        }
      }
    }
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kParts; ++i) {
      const Expansion<Element> expansion(chains[i].value);
      results[i] = R::Start(SetIndex<T>(0));
      ADAPTPOOL_UNROLL
      for (int64_t g = 0; g < kGroups; ++g) {
        results[i] = R::Next(results[i], {expansion[g], SetIndex<T>(0)});
      }
    }
  }

  const Source& source_;
  const Groups<T>& groups_;
  int64_t position_bytes_;
};

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
