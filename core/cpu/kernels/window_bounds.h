#ifndef ADAPTPOOL_CORE_CPU_KERNELS_WINDOW_BOUNDS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_WINDOW_BOUNDS_H_

#include <cstdint>

namespace adaptpool::internal {

// whole + scale * remainder / denominator, where the remainder is below the denominator.
struct Fraction {
  int32_t whole = 0;
  int32_t remainder = 0;
};

// Window i starts at first + i * step, and ends `width` later. Its start is rounded down, and its
// end up, to a whole number of `scale`s. No number here, nor any bound, reaches 2^29.
struct EvenWindows {
  Fraction first;
  Fraction step;
  Fraction width;
  int32_t denominator = 1;
  int32_t scale = 1;
};

// Both write up to two vectors past the end of each array.
void ListEvenWindows(const EvenWindows& windows, int32_t count, int32_t* starts, int32_t* ends);
void ListEvenWidths(const EvenWindows& windows, int32_t count, double* widths);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_WINDOW_BOUNDS_H_
