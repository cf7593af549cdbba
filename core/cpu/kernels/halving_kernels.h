// The kernel of overviews, in the terms of kernels.h.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_HALVING_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_HALVING_KERNELS_H_

#include <cstdint>

#include "core/cpu/kernels/kernels.h"

namespace adaptpool::internal {

inline constexpr int64_t kMostHalvedWidth = 64;
// Pairs of bytes are added in 16 bits.
inline constexpr int64_t kMostHalvedByteTerms = 64;

// Takes the place of both passes where a row's windows lie end to end and have a `width` that is a
// power of two from 2 on. The last may be short. It adds 8- and 16-bit integers in pairs, as they
// are, which is several times quicker than making each a float. Only the sums become float lanes.
//
// With a `lane_bytes` of one element it writes exactly the rounded means. Each window must then
// have a power of two of cells, and sums must stay below 2^30.
using HalveRowsFn = void (*)(const RowArgs&, int64_t width, int64_t lane_bytes);

// Null unless the input is such integers, of 1 to 4 channels.
HalveRowsFn HalvingKernelOf(DType input, int64_t channels);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_HALVING_KERNELS_H_
