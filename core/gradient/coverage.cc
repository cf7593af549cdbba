#include "core/gradient/coverage.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace adaptpool::internal {

// Starts and ends never decrease, so the windows that span a position are a range that only moves
// on.
Coverage::Coverage(const Windows& windows, Range bins, int64_t length) {
  const bool dilated = windows.dilation() > 1;
  if (dilated) step = windows.dilation() / std::gcd(windows.dilation(), windows.stride());
  Range spanning = {bins.begin, bins.begin};
  for (int64_t position = 0; position < length; position = segments.back().positions.end) {
    while (spanning.end < bins.end && windows[spanning.end].begin <= position) ++spanning.end;
    while (!spanning.empty() && windows[spanning.begin].end <= position) ++spanning.begin;
    int64_t end = dilated ? position + 1 : length;
    if (spanning.end < bins.end) end = std::min(end, windows[spanning.end].begin);
    if (!spanning.empty()) end = std::min(end, windows[spanning.begin].end);
    int64_t first = spanning.begin;
    while (first < spanning.end && windows.FirstFrom(first, position) != position) ++first;
    segments.push_back({{position, end}, first, CeilDiv(spanning.end - first, step)});
  }
}

}  // namespace adaptpool::internal
