// The SIMD kernels of sliding windows, in the terms of kernels.h. They work in scratch alone.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_SLIDING_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_SLIDING_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/cpu/kernels/kernels.h"

namespace adaptpool::internal {

inline constexpr int64_t kMostCombined = 6;

// The kernels of one type of lane and one reduction.
struct SlidingKernels {
  int64_t lane_bytes = 0;
  // Reduces `count` lanes of 2 to kMostCombined `terms`, in order, and XORs `flip` into compact
  // results. `out` may be the first term, and the others may lie further on in it.
  void (*combine)(std::span<const Partials> terms, int64_t count, uint64_t flip,
                  Partials out) = nullptr;
  // Writes exactly `count` results of no cell, in each of `rows`.
  void (*clear)(Partials out, int64_t count, int64_t rows, int64_t row_bytes) = nullptr;
};

enum class Sliding : uint8_t { kSum, kMax, kArgMax };

// Integer lanes may also be compact ones, for a max.
SlidingKernels SlidingKernelsOf(Sliding reduction, bool is_float, int64_t lane_bytes);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_SLIDING_KERNELS_H_
