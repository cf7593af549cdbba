#ifndef ADAPTPOOL_CORE_CPU_PASSES_ENVELOPE_H_
#define ADAPTPOOL_CORE_CPU_PASSES_ENVELOPE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cpu/tiles/cpu_plan.h"

namespace adaptpool::internal {

// Lets a min and a max of the same long windows read them once. The first to meet a window finds
// the short parts that hold its two extremes, and each then reduces only its own part.
class Envelope {
 public:
  // Comes before each plan's tile.
  void Rewind() { next_ = 0; }

  // Gives the bytes of `kernels.wide_of_input`, for a plan that has `find_extremes`.
  void Reduce(const CpuPlan& plan, const Kernels& kernels, const SpanArgs& args);

 private:
  struct Found {
    const std::byte* cells;
    int64_t count;
    Extremes extremes;
  };

  std::vector<Found> found_;  // In the order in which the windows were met.
  size_t next_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_ENVELOPE_H_
