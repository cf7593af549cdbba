#ifndef ADAPTPOOL_CORE_PLAN_SPAN_CHAINS_H_
#define ADAPTPOOL_CORE_PLAN_SPAN_CHAINS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "adaptpool/spec.h"
#include "core/base/range.h"

namespace adaptpool::internal {

// Some spans of one axis, none of them empty, in an order in which their starts and their ends
// never decrease. The rest of the engine counts on that of all windows.
struct SpanChain {
  std::vector<Range> windows;
  std::vector<int64_t> outputs;  // Each window's place in the spec.
  // Whether the chain is all of the axis's spans, as they were given.
  bool in_place = false;

  int64_t widest = 1;
  int64_t longest_step = 1;  // From one start to the next.
  int64_t total_width = 0;   // It saturates.
  int64_t most_over_a_cell = 0;
};

// The fewest chains that hold every span that is not empty. That is one, unless a span lies
// strictly inside another. With no such span to hold, the one chain is empty.
std::vector<SpanChain> ChainSpans(std::span<const Window> spans);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_SPAN_CHAINS_H_
