// The mean of finite cells is finite, but their sum may not be. The kernels take no care of that.
// The CPU's overflow flag tells, at no cost, when they should have, and those sums are redone here.

#ifndef ADAPTPOOL_CORE_CPU_PASSES_OVERFLOWED_SUMS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_OVERFLOWED_SUMS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/cpu/passes/tile_reducer.h"

namespace adaptpool::internal {

// For floats.
bool AllFinite(DType dtype, const std::byte* elements, int64_t count);

// Stands in for those of a tile's sums whose lanes are not finite. For a window that holds NaN or
// inf it gives what the lane would have, so it makes no difference whether a neighbour overflowed.
class OverflowedSums {
 public:
  bool empty() const { return sums_.empty(); }
  void Clear() { sums_ = {}; }

  // Follows each merge of a block into `totals`: see Kernels::merge. `overflowed` is set if
  // reducing or merging that block may have.
  void AddBlock(const TileRef& ref, const Box& block, const InputView& input, Partials totals,
                bool overflowed);

  // Calls `visit(result, output)` for each result that this stands in for.
  void ForEachOutput(const TileRef& ref, const ResultRows& totals,
                     absl::FunctionRef<void(int64_t, double)> visit) const;

 private:
  // One for each result, once any has overflowed. Their spare bits absorb a rounding for each
  // block.
  std::vector<long double> sums_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_OVERFLOWED_SUMS_H_
