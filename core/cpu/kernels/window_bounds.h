#ifndef ADAPTPOOL_CORE_CPU_KERNELS_WINDOW_BOUNDS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_WINDOW_BOUNDS_H_

#include <cstdint>

#include "core/plan/windows.h"

namespace adaptpool::internal {

// Both write up to two vectors past the end of each array.
void ListEvenWindows(const EvenWindows& windows, int32_t count, int32_t* starts, int32_t* ends);
void ListEvenWidths(const EvenWindows& windows, int32_t count, double* widths);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_WINDOW_BOUNDS_H_
