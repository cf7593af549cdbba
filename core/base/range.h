#ifndef ADAPTPOOL_CORE_BASE_RANGE_H_
#define ADAPTPOOL_CORE_BASE_RANGE_H_

#include <algorithm>
#include <cstdint>

namespace adaptpool::internal {

// The integers [begin, end).
struct Range {
  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;

  int64_t begin = 0;
  int64_t end = 0;
};

inline Range Intersect(Range a, Range b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

// The first integer of `range` for which `holds` is true, or its end. Once true, it stays true.
template <class Predicate>
int64_t FirstWhere(Range range, Predicate holds) {
  while (!range.empty()) {
    const int64_t middle = range.begin + range.size() / 2;
    if (holds(middle)) {
      range.end = middle;
    } else {
      range.begin = middle + 1;
    }
  }
  return range.begin;
}

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_BASE_RANGE_H_
