// The kernels of mode and median.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/cpu/kernels/selection_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/selection.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/lanes-inl.h"

#ifndef ADAPTPOOL_SORTING_NETWORKS_
#define ADAPTPOOL_SORTING_NETWORKS_
namespace adaptpool::internal {
namespace {

// Puts the lesser of two keys at `low`, and the greater at `high`.
struct Exchange {
  uint8_t low;
  uint8_t high;
};

// Batcher's merge exchange, which sorts any number of keys.
constexpr std::vector<Exchange> MakeNetwork(unsigned keys) {
  std::vector<Exchange> network;
  const unsigned top = std::bit_ceil(keys) / 2;
  for (unsigned bit = top; bit > 0; bit /= 2) {
    for (unsigned reach = 2 * top; reach > bit; reach /= 2) {
      const bool first = reach == 2 * top;
      const unsigned distance = first ? bit : reach - bit;
      for (unsigned i = 0; i + distance < keys; ++i) {
        if (((i & bit) == 0) != first) continue;
        network.push_back({static_cast<uint8_t>(i), static_cast<uint8_t>(i + distance)});
      }
    }
  }
  return network;
}

template <unsigned kKeys>
constexpr auto kNetwork = [] {
  std::array<Exchange, MakeNetwork(kKeys).size()> network = {};
  std::ranges::copy(MakeNetwork(kKeys), network.begin());
  return network;
}();

std::span<const Exchange> Network(int64_t keys) {
  static const auto* const kNetworks = [] {
    auto* const networks = new std::array<std::vector<Exchange>, kMostSortedCells + 1>;
    for (unsigned size = 0; size < networks->size(); ++size) (*networks)[size] = MakeNetwork(size);
    return networks;
  }();
  return (*kNetworks)[keys];
}

}  // namespace
}  // namespace adaptpool::internal
#endif

#define ADAPTPOOL_UNROLL_CELLS _Pragma("GCC unroll 27")

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// In bytes. On 2x2 windows of 128 MiB, 8 KiB gained little, and 32 KiB no more than this.
inline constexpr int64_t kSortedAhead = 16 << 10;

template <class V>
HWY_INLINE void Order(V& low, V& high) {
  const V least = hn::Min(low, high);
  high = hn::Max(low, high);
  low = least;
}

// The rules, in lanes.
template <typename T>
struct KeyLanes {
  explicit KeyLanes(const SelectionRules& rules)
      : is_float(rules.infinity != 0),
        flip(SetBits<T>(rules.flip)),
        infinity(SetBits<T>(rules.infinity)),
        nan(SetBits<T>(rules.nan)),
        tested(SetBits<T>(rules.ignored.tested)),
        first_ignored(SetBits<T>(rules.ignored.first)),
        others_ignored(SetBits<T>(rules.ignored.last - rules.ignored.first)) {}

  HWY_INLINE hn::Mask<Tag<T>> IsKept(Vec<T> cell) const {
    const Tag<hwy::MakeUnsigned<T>> du;
    const auto beyond = hn::BitCast(du, hn::Sub(hn::And(cell, tested), first_ignored));
    return hn::RebindMask(Tag<T>(), hn::Gt(beyond, hn::BitCast(du, others_ignored)));
  }

  // Turns cells into keys, and keys into cells.
  HWY_INLINE Vec<T> Convert(Vec<T> v) const {
    if (!is_float) return hn::Xor(v, flip);
    return hn::IfNegativeThenElse(v, hn::Sub(hn::SignBit(Tag<T>()), v), v);
  }

  static HWY_INLINE Vec<T> Magnitude(Vec<T> cell) {
    return hn::AndNot(hn::SignBit(Tag<T>()), cell);
  }

  // `largest` is the greatest magnitude of each window's floats.
  HWY_INLINE Vec<T> Output(Vec<T> key, Vec<T> largest) const {
    return is_float ? hn::IfThenElse(hn::Gt(largest, infinity), nan, Convert(key)) : Convert(key);
  }

  bool is_float;
  Vec<T> flip;
  Vec<T> infinity;
  Vec<T> nan;
  Vec<T> tested;
  Vec<T> first_ignored;
  Vec<T> others_ignored;
};

// Finds the first of the longest runs in sorted keys.
template <typename T>
struct LongestRun {
  explicit LongestRun(Vec<T> first) : key(first), repeats(SetIndex<T>(0)), most(repeats) {}

  HWY_INLINE void Add(Vec<T> next, hn::Mask<Tag<T>> is_repeat) {
    repeats = hn::IfThenElseZero(is_repeat, hn::Add(repeats, SetIndex<T>(1)));
    key = hn::IfThenElse(hn::Gt(repeats, most), next, key);
    most = hn::Max(most, repeats);
  }

  Vec<T> key;
  Vec<T> repeats;
  Vec<T> most;
};

template <typename T>
HWY_INLINE void LoadPair(const std::byte* cells, int64_t window, Vec<T>& first, Vec<T>& second) {
  Prefetch<2 * kVectorBytes<T>>(cells + 2 * window * kBytes<T>, kSortedAhead);
  hn::LoadInterleaved2(Tag<T>(), reinterpret_cast<const T*>(cells) + 2 * window, first, second);
}

template <size_t kCells, class V, size_t... kSteps>
HWY_INLINE void Sort(V (&keys)[kCells], std::index_sequence<kSteps...> /*steps*/) {
  (Order(keys[kNetwork<kCells>[kSteps].low], keys[kNetwork<kCells>[kSteps].high]), ...);
}

// For windows that keep every cell. Their keys stay in registers, and a median drops the
// comparisons that it does not need.
template <typename T, bool kIsMode, int kCells>
HWY_NOINLINE void SelectWhole(const SelectionRules& rules, const SortedWindows windows) {
  const KeyLanes<T> lanes(rules);
  const std::byte* cells[kCells];
  std::copy_n(windows.cells.begin(), kCells, cells);
  for (int64_t next = 0; next < windows.count; next += kLanes<T>) {
    const int64_t at = std::min(next, windows.count - kLanes<T>);
    Vec<T> keys[kCells];
    if (kCells % 2 == 0 && windows.paired) {
      ADAPTPOOL_UNROLL_CELLS
      for (int i = 1; i < kCells; i += 2) LoadPair<T>(cells[i - 1], at, keys[i - 1], keys[i]);
    } else {
      ADAPTPOOL_UNROLL_CELLS
      for (int i = 0; i < kCells; ++i) keys[i] = LoadBytes(Tag<T>(), cells[i] + at * kBytes<T>);
      Prefetch(cells[kCells - 1] + at * kBytes<T>, kSortedAhead);
    }
    ADAPTPOOL_UNROLL_CELLS
    for (Vec<T>& key : keys) key = lanes.Convert(key);
    Sort(keys, std::make_index_sequence<kNetwork<kCells>.size()>());
    const Vec<T> largest = hn::Max(hn::Neg(keys[0]), keys[kCells - 1]);
    LongestRun<T> run(keys[0]);
    ADAPTPOOL_UNROLL_CELLS
    for (int i = 1; i < kCells; ++i) run.Add(keys[i], hn::Eq(keys[i], keys[i - 1]));
    StoreBytes(lanes.Output(kIsMode ? run.key : keys[(kCells - 1) / 2], largest), Tag<T>(),
               windows.values + at * kBytes<T>);
  }
}

// A cell that is left out takes the greatest key, so those that are kept sort before it.
template <typename T>
HWY_NOINLINE void SelectKept(const SelectionRules& rules, const SortedWindows windows) {
  const Tag<T> d;
  const Tag<hwy::MakeUnsigned<T>> du;
  const KeyLanes<T> lanes(rules);
  const int64_t cells = std::ssize(windows.cells);
  const std::span<const Exchange> network = Network(cells);
  const Vec<T> too_few = SetIndex<T>(std::min(rules.min_count - 1, kMostSortedCells));
  const Vec<T> greatest = hn::Set(d, hwy::LimitsMax<T>());
  Vec<T> keys[kMostSortedCells];
  keys[0] = greatest;
  for (int64_t next = 0; next < windows.count; next += kLanes<T>) {
    const int64_t at = std::min(next, windows.count - kLanes<T>);
    for (int64_t i = 1; windows.paired && i < cells; i += 2) {
      LoadPair<T>(windows.cells[i - 1], at, keys[i - 1], keys[i]);
    }
    Vec<T> count = hn::Zero(d);
    Vec<T> largest = hn::Zero(d);
    for (int64_t i = 0; i < cells; ++i) {
      const Vec<T> cell =
          windows.paired ? keys[i] : LoadBytes(d, windows.cells[i] + at * kBytes<T>);
      auto kept = lanes.IsKept(cell);
      if (windows.kept != nullptr) {
        const hn::Rebind<uint8_t, Tag<T>> bytes;
        const auto entries = hn::LoadU(bytes, windows.kept + i * windows.kept_pitch + at);
        if constexpr (sizeof(T) == 1) {
          kept = hn::And(kept, hn::Ne(hn::BitCast(d, entries), hn::Zero(d)));
        } else {
          kept = hn::And(kept, hn::Ne(hn::BitCast(d, hn::PromoteTo(du, entries)), hn::Zero(d)));
        }
      }
      keys[i] = hn::IfThenElse(kept, lanes.Convert(cell), greatest);
      largest = hn::MaskedMaxOr(largest, kept, largest, lanes.Magnitude(cell));
      count = hn::MaskedAddOr(count, kept, count, SetIndex<T>(1));
    }
    ADAPTPOOL_UNROLL
    for (const auto [low, high] : network) {
      Vec<T> a = keys[low];
      Vec<T> b = keys[high];
      Order(a, b);
      keys[low] = a;
      keys[high] = b;
    }
    LongestRun<T> run(keys[0]);
    for (int64_t i = 1; rules.is_mode && i < cells; ++i) {
      run.Add(keys[i], hn::And(hn::Eq(keys[i], keys[i - 1]), hn::Gt(count, SetIndex<T>(i))));
    }
    Vec<T> key = run.key;
    for (int64_t i = 1; !rules.is_mode && 2 * i < cells; ++i) {
      key = hn::IfThenElse(hn::Gt(count, SetIndex<T>(2 * i)), keys[i], key);
    }
    StoreBytes(hn::IfThenElse(hn::Gt(count, too_few), lanes.Output(key, largest),
                              SetBits<T>(rules.empty_window)),
               d, windows.values + at * kBytes<T>);
    if (windows.counts != nullptr) StoreBytes(count, d, windows.counts + at * kBytes<T>);
  }
}

// Each of `kSizes` has a loop of its own.
template <typename T, int kCells, int... kSizes>
void SelectBySize(const SelectionRules& rules, const SortedWindows& windows) {
  if (std::ssize(windows.cells) == kCells) {
    return (rules.is_mode ? SelectWhole<T, true, kCells> : SelectWhole<T, false, kCells>)(rules,
                                                                                          windows);
  }
  if constexpr (sizeof...(kSizes) > 0) return SelectBySize<T, kSizes...>(rules, windows);
  SelectKept<T>(rules, windows);
}

template <typename T>
void Select(const SelectionRules& rules, const SortedWindows& windows) {
  if (windows.kept != nullptr || windows.counts != nullptr || rules.ignored != BitRange() ||
      rules.min_count > 1) {
    return SelectKept<T>(rules, windows);
  }
  // The squares and cubes that fit 32 registers.
  SelectBySize<T, 4, 8, 9, 16, 25, 27>(rules, windows);
}

template <typename T>
int64_t MakeKeys(const SelectionRules& rules, const std::byte* cells, int64_t count,
                 std::byte* keys) {
  const Tag<T> d;
  const KeyLanes<T> lanes(rules);
  T* const to = reinterpret_cast<T*>(keys);
  int64_t size = 0;
  for (int64_t at = 0; at < count; at += kLanes<T>) {
    const Vec<T> cell = LoadBytes(d, cells + at * kBytes<T>);
    const auto kept = hn::And(lanes.IsKept(cell), hn::FirstN(d, std::min(count - at, kLanes<T>)));
    if (hn::AllTrue(d, kept)) {
      hn::StoreU(lanes.Convert(cell), d, to + size);
      size += kLanes<T>;
    } else {
      size += hn::CompressStore(lanes.Convert(cell), kept, d, to + size);
    }
  }
  return size;
}

template <typename T>
void Widen(const std::byte* keys, int64_t count, KeyRange& range) {
  const Tag<T> d;
  const Vec<T> first = hn::Set(d, *reinterpret_cast<const T*>(keys));
  Vec<T> least = first;
  Vec<T> most = first;
  for (int64_t at = 0; at < count; at += kLanes<T>) {
    Vec<T> key = LoadBytes(d, keys + at * kBytes<T>);
    if (count - at < kLanes<T>) key = hn::IfThenElse(hn::FirstN(d, count - at), key, first);
    least = hn::Min(least, key);
    most = hn::Max(most, key);
  }
  range = {std::min<int64_t>(range.least, hn::ReduceMin(d, least)),
           std::max<int64_t>(range.most, hn::ReduceMax(d, most))};
}

template <typename T>
SelectionKernels SelectionKernelsFor() {
  return {kLanes<T>, Select<T>, MakeKeys<T>, Widen<T>};
}

SelectionKernels SelectionTable(int64_t element_bytes) {
  if (element_bytes == 1) return SelectionKernelsFor<int8_t>();
  if (element_bytes == 2) return SelectionKernelsFor<int16_t>();
  return element_bytes == 4 ? SelectionKernelsFor<int32_t>() : SelectionKernelsFor<int64_t>();
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(SelectionTable);

SelectionKernels SelectionKernelsOf(int64_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(SelectionTable)(element_bytes);
}

}  // namespace adaptpool::internal
#endif
