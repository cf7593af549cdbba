#ifndef ADAPTPOOL_CORE_CPU_PASSES_SLIDER_H_
#define ADAPTPOOL_CORE_CPU_PASSES_SLIDER_H_

#include <array>
#include <cstdint>
#include <vector>

#include "core/cpu/passes/result_rows.h"
#include "core/cpu/passes/sliding_lanes.h"
#include "core/cpu/tiles/tile_ref.h"

namespace adaptpool::internal {

// Reduces fixed windows that overlap widely, in time that follows the logarithm of their size. It
// loads a few KiB, slides them and gives the rows that they complete, so memory is never idle long.
class Slider {
 public:
  void Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink);

 private:
  class Pass;

  std::array<SlidingLanes, 3> lanes_;  // Of the cells, their counts and their extra sums.
  std::vector<int32_t> terms_;
  std::vector<int32_t> bounds_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_SLIDER_H_
