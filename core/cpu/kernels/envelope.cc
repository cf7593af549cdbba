// The kernel that finds a min and a max in one pass.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>

#include "core/cpu/kernels/envelope_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/envelope.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// The greatest key so far, or the least, and the first part that holds it.
template <typename T, bool kGreatest>
struct Best {
  HWY_INLINE void Offer(Vec<T> keys, int64_t its_start) {
    const Tag<T> d;
    const auto bar = hn::Set(d, key);
    if (HWY_LIKELY(hn::AllFalse(d, kGreatest ? hn::Gt(keys, bar) : hn::Lt(keys, bar)))) return;
    key = kGreatest ? hn::ReduceMax(d, keys) : hn::ReduceMin(d, keys);
    start = its_start;
  }

  T key = kGreatest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  int64_t start = 0;
};

// Every dtype is compared by keys, which are signed integers of its size.
template <typename T>
Extremes FindExtremes(const std::byte* cells, int64_t count, DType dtype) {
  constexpr int64_t kPart = 512 / sizeof(T);
  const Tag<T> d;
  const auto of_all = hn::Set(d, IsUnsigned(dtype) ? std::numeric_limits<T>::min() : 0);
  const auto of_negatives = hn::Set(d, IsFloat(dtype) ? std::numeric_limits<T>::max() : 0);
  Best<T, false> least;
  Best<T, true> most;
  for (int64_t first = 0; first < count; first += kPart) {
    // The last part steps back to end with the window.
    const int64_t start = std::min(first, count - kPart);
    const std::byte* const part = cells + start * sizeof(T);
    auto low = hn::Set(d, std::numeric_limits<T>::max());
    auto high = hn::Set(d, std::numeric_limits<T>::min());
    ADAPTPOOL_UNROLL
    for (int64_t at = 0; at < kPart * kBytes<T>; at += kVectorBytes<T>) {
      if (at % kCacheLine == 0) Prefetch(part + at, 8192);
      const auto bits = LoadBytes(d, part + at);
      const auto keys = hn::Xor3(bits, of_all, hn::And(hn::BroadcastSignBit(bits), of_negatives));
      low = hn::Min(low, keys);
      high = hn::Max(high, keys);
    }
    least.Offer(low, start);
    most.Offer(high, start);
  }
  Extremes found = {{least.start, least.start + kPart}, {most.start, most.start + kPart}};
  if (!IsFloat(dtype)) return found;
  // A negative float's key is the complement of its magnitude's.
  T infinity = 0;
  std::ignore = StoreFromDouble(dtype, INFINITY, reinterpret_cast<std::byte*>(&infinity));
  const bool has_nan = most.key > infinity || least.key < ~infinity;
  if (has_nan || least.key == 0 || least.key == -1) found.least = {0, count};
  if (has_nan || most.key == 0 || most.key == -1) found.most = {0, count};
  return found;
}

FindExtremesFn EnvelopeTable(DType input) {
  if (SizeOf(input) <= 2) return SizeOf(input) == 1 ? FindExtremes<int8_t> : FindExtremes<int16_t>;
  return SizeOf(input) == 4 ? FindExtremes<int32_t> : FindExtremes<int64_t>;
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(EnvelopeTable);

FindExtremesFn EnvelopeKernelOf(DType input) { return HWY_DYNAMIC_DISPATCH(EnvelopeTable)(input); }

}  // namespace adaptpool::internal
#endif
