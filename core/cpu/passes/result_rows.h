#ifndef ADAPTPOOL_CORE_CPU_PASSES_RESULT_ROWS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_RESULT_ROWS_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/base/range.h"

namespace adaptpool::internal {

// Some rows of a tile's results, packed, and still as lanes.
struct ResultRows {
  Range rows;
  const std::byte* values = nullptr;
  const std::byte* indices = nullptr;
  // Added to an index, it gives the position in the whole plane.
  int64_t index_base = 0;
  // Null unless the plan counts cells. They are floats as wide as the lanes.
  const std::byte* counts = nullptr;
  // Null unless the plan has them, and floats likewise.
  const std::byte* extra_sums = nullptr;
  // What rounding has left out of counts that span blocks. It may be null.
  const std::byte* count_errors = nullptr;
  // Whether the values are outputs already. So then are the counts.
  bool finished = false;

  // See PlanState::tallies.
  const std::byte* tally(int i) const { return i == 0 ? counts : extra_sums; }
  int64_t CountOf(int64_t result, int64_t lane_bytes) const {
    return lane_bytes == 4 ? CountOf<float>(result) : CountOf<double>(result);
  }
  template <typename Lane>
  int64_t CountOf(int64_t result) const {
    const auto at = [&](const std::byte* lanes) {
      return static_cast<int64_t>(reinterpret_cast<const Lane*>(lanes)[result]);
    };
    return at(counts) + (count_errors != nullptr ? at(count_errors) : 0);
  }
};

using Sink = absl::FunctionRef<void(const ResultRows&)>;

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_RESULT_ROWS_H_
