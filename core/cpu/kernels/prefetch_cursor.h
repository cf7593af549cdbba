#ifndef ADAPTPOOL_CORE_CPU_KERNELS_PREFETCH_CURSOR_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_PREFETCH_CURSOR_H_

#include <cstdint>

namespace adaptpool::internal {

inline constexpr int64_t kCacheLine = 64;

// The values are those of __builtin_prefetch.
enum class Cache : uint8_t { kL2 = 2, kL1 = 3 };

// The address may lie outside any object.
//
// GCC drops the call of a function that only prefetches, unless that is inlined early.
template <Cache kInto>
[[gnu::always_inline]] inline void Prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kInto));
}

struct Stretch {
  uintptr_t begin = 0;
  uintptr_t end = UINTPTR_MAX;
};

// A cursor that runs through memory ahead of the kernels. Their inner loops move it on, whatever
// they read, so memory stays busy while scratch is worked on. A PrefetchSchedule sets its course
// and speed.
//
// A loop works on a copy, which stays in registers, and then writes it back.
struct PrefetchCursor {
  // Goes with reading or writing `kBytes`, or with work that takes about as long.
  template <int64_t kBytes, Cache kInto>
  [[gnu::always_inline]] void Advance() {
#pragma GCC unroll 8
    for (int64_t line = 0; line < kBytes; line += kCacheLine) {
      Prefetch<kInto>(left.begin);
      left.begin += step;
    }
    if (left.begin >= left.end) [[unlikely]]
      left = *next++;
  }

  Stretch left;  // Of the current one.
  uintptr_t step = 0;
  const Stretch* next = nullptr;  // The last one never ends.
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_PREFETCH_CURSOR_H_
