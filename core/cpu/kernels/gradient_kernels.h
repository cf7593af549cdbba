// The SIMD kernels of a gradient, in the terms of kernels.h.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_GRADIENT_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_GRADIENT_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "adaptpool/dtype.h"

namespace adaptpool::internal {

// Consecutive positions of an axis that lie in the same windows: `count` of them, a step apart.
struct Stretch {
  int64_t positions = 0;
  int64_t first = 0;
  int64_t count = 0;
};

// A term of some of a vector's results: each lane takes the one that `lanes` names, or none for -1,
// of the vector at element `offset`.
struct Pick {
  int32_t offset = 0;
  bool ends_vector = false;
};

// Takes lanes [outer, windows, inner] in scratch to exactly [outer, positions, inner]. A position
// gets the weighted sum of its windows, in their order.
struct SpreadArgs {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int64_t outer = 0;
  int64_t windows = 0;
  int64_t positions = 0;
  int64_t inner = 0;
  std::span<const Stretch> stretches;
  int64_t step = 1;
  // Lanes: one for each window, or with picks one for each window and `inner`.
  const std::byte* weights = nullptr;
  // If there are any they stand for the stretches, which is quicker where those are short.
  std::span<const Pick> picks;
  const std::byte* pick_lanes = nullptr;  // A vector of integers as wide as the lanes, for each.
};

// The kernels of one float dtype.
struct GradientKernels {
  int64_t lanes = 0;  // In a vector.
  int64_t lane_bytes = 0;
  // From elements to lanes, and back. Each reads and writes exactly `count`.
  void (*load)(const std::byte* from, int64_t count, std::byte* to) = nullptr;
  void (*store)(const std::byte* from, int64_t count, std::byte* to) = nullptr;
  void (*spread)(const SpreadArgs&) = nullptr;
};

GradientKernels GradientKernelsOf(DType dtype);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_GRADIENT_KERNELS_H_
