// The SIMD kernel of mode and median. It sorts small windows, one to a lane, by a sorting network.
//
// Cells are compared as *keys*: signed integers of their own width, in the order of their values.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_SELECTION_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_SELECTION_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/base/bit_range.h"

namespace adaptpool::internal {

// The most cells of a small window. Their count fits a lane of any width.
inline constexpr int64_t kMostSortedCells = INT8_MAX;

// What a plan selects. All of the uint64_t are an element's bits.
struct SelectionRules {
  bool is_mode = false;
  // An integer's key is its bits XOR this.
  uint64_t flip = 0;
  // Both are 0 for integers. A float's key is its magnitude with its sign, so its zeros are one.
  uint64_t infinity = 0;
  uint64_t nan = 0;
  BitRange ignored;
  int64_t min_count = 1;
  uint64_t empty_window = 0;
};

// Windows that lie side by side. Nothing is read or written beyond them.
struct SortedWindows {
  // The cells of the first window. Those of the next one follow each by one element.
  std::span<const std::byte* const> cells = {};
  // They follow by two instead, and each odd entry of `cells` is the element after the one before.
  bool paired = false;
  // If not null, cell i of window j is left out where kept[i * kept_pitch + j] is 0.
  const uint8_t* kept = nullptr;
  int64_t kept_pitch = 0;
  int64_t count = 0;  // At least a vector's lanes.
  std::byte* values = nullptr;
  std::byte* counts = nullptr;  // As wide as the values. It may be null.
};

struct SelectionKernel {
  int64_t lanes = 0;
  void (*select)(const SelectionRules& rules, const SortedWindows& windows) = nullptr;
};

SelectionKernel SelectionKernelOf(int64_t element_bytes);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_SELECTION_KERNELS_H_
