#ifndef ADAPTPOOL_CORE_BASE_BIT_RANGE_H_
#define ADAPTPOOL_CORE_BASE_BIT_RANGE_H_

#include <cstdint>

namespace adaptpool::internal {

// A set of elements of any dtype: those whose bits, ANDed with `tested`, run from `first` to
// `last`. That can be one number, both zeros or every NaN. By default it is empty.
struct BitRange {
  bool Holds(uint64_t bits) const { return (bits & tested) - first <= last - first; }
  bool operator==(const BitRange&) const = default;

  uint64_t tested = 0;
  uint64_t first = 1;
  uint64_t last = 1;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_BASE_BIT_RANGE_H_
