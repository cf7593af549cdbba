// The kernel that finds a min and a max in one pass, in the terms of kernels.h.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_ENVELOPE_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_ENVELOPE_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "adaptpool/dtype.h"
#include "core/base/range.h"

namespace adaptpool::internal {

// Short parts of a window that hold its first min and its first max. Each is the whole window if
// that has a NaN, or if its extreme is a float's zero, since cells that differ then tie.
struct Extremes {
  Range least;
  Range most;
};

// A window has at least this many cells. A shorter one is quicker to read again from the cache.
inline constexpr int64_t kLeastEnvelope = 4096;

using FindExtremesFn = Extremes (*)(const std::byte* cells, int64_t count, DType dtype);

FindExtremesFn EnvelopeKernelOf(DType input);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_ENVELOPE_KERNELS_H_
