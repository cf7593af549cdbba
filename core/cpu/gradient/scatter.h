#ifndef ADAPTPOOL_CORE_CPU_GRADIENT_SCATTER_H_
#define ADAPTPOOL_CORE_CPU_GRADIENT_SCATTER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "adaptpool/dtype.h"
#include "core/base/range.h"
#include "core/cpu/kernels/gradient_kernels.h"

namespace adaptpool::internal {

// Moves `values` [items, outputs, channels] to their indices in `result` [items, positions,
// channels], and puts 0 elsewhere.
struct Scatter {
  // Some outputs of consecutive items of `values`.
  struct Outputs {
    int64_t first_item;
    Range range;
  };

  // Writes some positions of some items, from those outputs whose indices may lie among them.
  // Several items must be whole. Returns false if an index is out of range.
  bool Run(Range some_items, Range some_positions, std::span<const Outputs> sources) const;

  // The first index that is out of range, of `items` items.
  int64_t FirstWrongIndex(int64_t items) const;

  DType dtype = DType::kFloat32;
  DType index_dtype = DType::kInt64;
  int64_t outputs = 0;
  int64_t positions = 0;
  int64_t channels = 0;
  const std::byte* values = nullptr;
  const std::byte* indices = nullptr;
  std::byte* result = nullptr;
  // With these, floats with one index add up. Without, the later stands.
  std::optional<GradientKernels> adds = std::nullopt;
  // Whether an index of -1 stands for a window with no cell.
  bool skips_empty = false;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_GRADIENT_SCATTER_H_
