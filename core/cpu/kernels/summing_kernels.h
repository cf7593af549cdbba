// What an avg or a sum needs for `output_dtype`, area windows and weights, in the terms of
// kernels.h.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_SUMMING_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_SUMMING_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"

namespace adaptpool::internal {

// The first and the last cell of each window of a row, which may be one.
struct Edges {
  int64_t results = 0;
  int64_t columns = 0;
  int64_t channels = 0;
  // For each result, and padded with zeros to a whole vector: their columns, and their shares as
  // lanes.
  const int32_t* offsets[2] = {};
  const std::byte* shares[2] = {};
  // For each column a lane, of zeros if it is an edge, and else of ones. Null if the edges are all
  // there is, and no second pass is needed.
  const std::byte* inside = nullptr;
  double whole_share = 1;
};

struct SummingKernels {
  // A `reduce_kept_rows` that multiplies each cell, in float lanes.
  void (*reduce_weighed_rows)(const RowArgs&, const KeptArgs&) = nullptr;
  // Moves the weighted sum of each window's edges from a row to `sums`.
  void (*take_edges)(const Edges&, std::byte* row, std::byte* sums) = nullptr;
  // Adds those to exactly a row of `results`, which are the sums of the cells in between.
  void (*add_edges)(const Edges&, const std::byte* sums, std::byte* results) = nullptr;
  // For any output dtype. From int64 lanes it makes exact means, of one row.
  void (*store_values)(const StoreArgs&) = nullptr;
};

SummingKernels SummingKernelsOf(DType input, DType lanes, DType output);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_SUMMING_KERNELS_H_
