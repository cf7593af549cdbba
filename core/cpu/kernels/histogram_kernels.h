// The kernels of a moving mode or median of bytes. They work on whole histograms, so no branch or
// address depends on a cell.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_HISTOGRAM_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_HISTOGRAM_KERNELS_H_

#include <cstdint>
#include <span>

#include "core/base/range.h"

namespace adaptpool::internal {

inline constexpr int64_t kByteKeys = 256;
inline constexpr int64_t kMostHistogramCells = UINT8_MAX;

// For each key, from the least up: how many cells have it for a mode, and how many are above it for
// a median.
struct alignas(64) Histogram {
  uint8_t counts[kByteKeys];
};

// A cell that is left out has the least key. An empty histogram has only such cells.
inline constexpr int8_t kLeftOutKey = INT8_MIN;

// Windows of at most INT16_MAX cells, each a range of columns. Their bounds never decrease.
struct HistogramWindows {
  const Histogram* columns = nullptr;
  const uint8_t* kept_of_columns = nullptr;
  std::span<const Range> windows;
  int8_t* keys = nullptr;
  int16_t* kept = nullptr;
};

struct HistogramKernels {
  // Takes one key out of each histogram, and puts another in.
  void (*replace)(std::span<Histogram> columns, const int8_t* going,
                  const int8_t* coming) = nullptr;
  void (*select)(const HistogramWindows& row) = nullptr;
};

HistogramKernels HistogramKernelsOf(bool is_mode);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_HISTOGRAM_KERNELS_H_
