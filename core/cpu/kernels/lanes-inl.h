// Vectors of lanes, and their loads and stores from untyped memory.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_LANES_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_LANES_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_LANES_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "hwy/highway.h"

// For a loop over an array of vectors, which stays in registers only if the loop is unrolled.
#define ADAPTPOOL_UNROLL _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;

// Positions travel in integer lanes as wide as the values'.
template <typename T>
using Index = hwy::MakeSigned<T>;
template <typename T>
using IndexVec = Vec<Index<T>>;

template <typename T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());
template <typename T>
inline constexpr int64_t kBytes = sizeof(T);
template <typename T>
inline constexpr int64_t kVectorBytes = kLanes<T> * kBytes<T>;

// With AVX2, several streams took up to a fifth longer if they were prefetched at all.
inline constexpr bool kPrefetchesStreams = HWY_TARGET != HWY_AVX2;

// Prefetches `kCount` bytes from `distance` past `from`, which may lie outside any object, into the
// L2 cache. To fill the L1 cache gains up to a fifth on some CPUs, and halves the speed on others.
template <int64_t kCount = kCacheLine>
HWY_INLINE void Prefetch(const std::byte* from, int64_t distance) {
  ADAPTPOOL_UNROLL
  for (int64_t line = 0; line < kCount; line += kCacheLine) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(from) + distance + line;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const std::byte* from) {
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
}

template <class D>
HWY_INLINE void StoreBytes(hn::Vec<D> v, D d, std::byte* to) {
  hn::StoreU(v, d, reinterpret_cast<hn::TFromD<D>*>(to));
}

// Every lane holds the low bits of `bits`.
template <typename T>
HWY_INLINE Vec<T> SetBits(uint64_t bits) {
  using U = hwy::MakeUnsigned<T>;
  return hn::BitCast(Tag<T>(), hn::Set(Tag<U>(), static_cast<U>(bits)));
}

template <typename T>
HWY_INLINE IndexVec<T> SetIndex(int64_t position) {
  return hn::Set(Tag<Index<T>>(), static_cast<Index<T>>(position));
}

// Loads int32 values into lanes of the integer type `T`.
template <typename T>
HWY_INLINE Vec<T> LoadInt32(const int32_t* from) {
  if constexpr (sizeof(T) == 4) {
    return hn::LoadU(Tag<T>(), from);
  } else {
    return hn::PromoteTo(Tag<T>(), hn::LoadU(hn::Rebind<int32_t, Tag<T>>(), from));
  }
}

HWY_INLINE Vec<int64_t> LoadAsInt64(const int32_t* from) { return LoadInt32<int64_t>(from); }
HWY_INLINE Vec<int64_t> LoadAsInt64(const int64_t* from) { return hn::LoadU(Tag<int64_t>(), from); }

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
