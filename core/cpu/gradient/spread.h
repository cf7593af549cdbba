#ifndef ADAPTPOOL_CORE_CPU_GRADIENT_SPREAD_H_
#define ADAPTPOOL_CORE_CPU_GRADIENT_SPREAD_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/cpu/gradient/coverage.h"
#include "core/cpu/gradient/input_tiles.h"
#include "core/plan/plan_state.h"

namespace adaptpool::internal {

// The gradient of an avg or a sum.
struct SpreadJob {
  const PlanState& plan;
  GradientKernels kernels;
  const std::byte* outputs;
  const int64_t* counts;  // Null unless they decide what a window's cells get.
  std::span<const std::byte> mask;
  std::byte* inputs;
};

// Spreads each output's gradient over its window. Windows are products of one range on each axis,
// so the axes are spread one after another. It serves one plan, and keeps its last tile's tables.
class Spreader {
 public:
  void Run(const SpreadJob& job, const InputTile& tile);

 private:
  // Writes the lanes of a tile that one group gives. Returns false, and writes none, if all are 0.
  bool SpreadGroup(const SpreadJob& job, const InputTile& tile, int64_t index, std::byte* to);

  int64_t group_ = -1;  // That the tables are for.
  Coverage axes_[kChannels];
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_GRADIENT_SPREAD_H_
