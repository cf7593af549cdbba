#ifndef ADAPTPOOL_CORE_GRADIENT_COVERAGE_H_
#define ADAPTPOOL_CORE_GRADIENT_COVERAGE_H_

#include <cstdint>
#include <vector>

#include "core/base/range.h"
#include "core/plan/windows.h"

namespace adaptpool::internal {

// Which windows hold each position of an axis: the windows, turned inside out.
struct Coverage {
  // Consecutive positions, which lie in `count` windows, `step` apart from `first` on.
  struct Segment {
    Range positions;
    int64_t first = 0;
    int64_t count = 0;
  };

  // Only the windows `bins` count. The axis may be longer than they know.
  Coverage(const Windows& windows, Range bins, int64_t length);

  std::vector<Segment> segments;
  int64_t step = 1;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_GRADIENT_COVERAGE_H_
