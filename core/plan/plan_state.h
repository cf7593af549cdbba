#ifndef ADAPTPOOL_CORE_PLAN_PLAN_STATE_H_
#define ADAPTPOOL_CORE_PLAN_PLAN_STATE_H_

#include <cstdint>
#include <optional>

#include "adaptpool/plan.h"
#include "adaptpool/tensor.h"
#include "core/plan/cell_filter.h"
#include "core/plan/item_groups.h"
#include "core/plan/summing.h"

namespace adaptpool::internal {

// What a Plan holds: geometry, which would be the same on any processor.
struct PlanState {
  const Layout& layout() const { return groups.layout(); }
  // How many sums each window has beside its value: none, its count, or that and its extra sum.
  int tallies() const { return has_extra_sums ? 2 : counts_cells ? 1 : 0; }

  TensorInfo input;
  TensorInfo output;
  std::optional<TensorInfo> indices;
  std::optional<TensorInfo> counts;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t index_bytes = 0;
  int64_t count_bytes = 0;
  int first_axis = 0;
  int pooled_axes = 0;
  int64_t work = 0;

  Reduction reduction = Reduction::kMax;
  Summing summing;
  ItemGroups groups;
  // For a mode or median: on each axis, the windows of the group that has the widest.
  PerAxis<Windows> widest;

  CellFilter filter;
  // Whether the cells of each window are counted: on request, since it can have too few, or by the
  // pass that widens integers.
  bool counts_cells = false;
  // Whether a mean has an *extra sum* beside its count: that of its factors, by which it divides.
  // In int64 lanes it is that of its cells as floats, which tells how often those have wrapped.
  bool has_extra_sums = false;
  int64_t min_count = 1;
  uint64_t empty_window_bits = 0;
};

// Whether cells are multiplied by a factor, or widened to float64, before they are added.
inline bool Weighs(const PlanState& plan) {
  return plan.summing.has_factors() ||
         (plan.summing.lanes == DType::kFloat64 && UsualLanes(plan.input.dtype) == DType::kFloat32);
}

// Whether its first pass is `reduce_kept_rows`, or the like one that weighs.
inline bool KeepsRows(const PlanState& plan) { return plan.counts_cells || Weighs(plan); }

// Integers and float16 have too small a range for that, unless a sum has huge weights.
inline bool SumsMayOverflow(const PlanState& plan) {
  if (plan.reduction == Reduction::kSum && plan.summing.weights && plan.summing.weights->scale < 1)
    return true;
  return Adds(plan.reduction) && IsFloat(plan.input.dtype) && plan.input.dtype != DType::kFloat16;
}

// Plan::Create with a choice of block size. Tests use tiny blocks to put cuts everywhere.
absl::StatusOr<Plan> CreatePlan(const TensorInfo& input, const Spec& spec, int64_t block_bytes);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_PLAN_STATE_H_
