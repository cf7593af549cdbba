#ifndef ADAPTPOOL_CORE_GRADIENT_SCATTER_H_
#define ADAPTPOOL_CORE_GRADIENT_SCATTER_H_

#include <cstddef>
#include <cstdint>

#include "adaptpool/pool.h"

namespace adaptpool::internal {

// Moves `values` [items, outputs, channels] to their indices in `result` [items, positions,
// channels].
struct Scatter {
  absl::Status Run(const std::byte* values, const std::byte* indices, std::byte* result,
                   const RunOptions& options) const;

  DType dtype = DType::kFloat32;
  DType index_dtype = DType::kInt64;
  int64_t items = 0;
  int64_t outputs = 0;
  int64_t positions = 0;
  int64_t channels = 0;
  // Floats with one index add up. Without this, the later stands.
  bool adds = false;
  // Whether an index of -1 stands for a window with no cell.
  bool skips_empty = false;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_GRADIENT_SCATTER_H_
