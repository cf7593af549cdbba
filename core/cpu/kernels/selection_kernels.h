// The SIMD kernels of mode and median. Small windows are sorted, one to a lane, by a sorting
// network.
//
// Cells are compared as *keys*: signed integers of their own width, in the order of their values.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_SELECTION_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_SELECTION_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "core/base/bit_range.h"

namespace adaptpool::internal {

// The most cells of a small window. Their count fits a lane of any width.
inline constexpr int64_t kMostSortedCells = INT8_MAX;

// What a plan selects. All of the uint64_t are an element's bits.
struct SelectionRules {
  // Turns a cell into its key, and a key into its cell.
  template <typename T>
  T Convert(T bits) const {
    if (infinity == 0) return bits ^ static_cast<T>(flip);
    return bits < 0 ? std::numeric_limits<T>::min() - bits : bits;
  }
  bool IsNan(int64_t key) const {
    const auto most = static_cast<int64_t>(infinity);
    return most != 0 && (key < -most || key > most);
  }

  bool is_mode = false;
  // An integer's key is its bits XOR this.
  uint64_t flip = 0;
  // Both are 0 for integers. A float's key is its magnitude with its sign, so its zeros are one.
  uint64_t infinity = 0;
  uint64_t nan = 0;
  BitRange ignored = {};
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

struct KeyRange {
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
};

// The kernels for elements of one width.
struct SelectionKernels {
  int64_t lanes = 0;
  void (*select)(const SelectionRules& rules, const SortedWindows& windows) = nullptr;
  // Writes the keys of the cells that are not ignored, and returns their number. `keys` may be
  // `cells`, or lie before them. It reads and writes as if the cells filled whole vectors.
  int64_t (*make_keys)(const SelectionRules& rules, const std::byte* cells, int64_t count,
                       std::byte* keys) = nullptr;
  // Widens `range` to hold some keys. It may read a vector past the last.
  void (*widen)(const std::byte* keys, int64_t count, KeyRange& range) = nullptr;
};

SelectionKernels SelectionKernelsOf(int64_t element_bytes);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_SELECTION_KERNELS_H_
