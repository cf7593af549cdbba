#ifndef ADAPTPOOL_CORE_PLAN_PLAN_STATE_H_
#define ADAPTPOOL_CORE_PLAN_PLAN_STATE_H_

#include <cstdint>
#include <optional>

#include "adaptpool/plan.h"
#include "adaptpool/tensor.h"
#include "core/plan/cell_filter.h"
#include "core/plan/item_groups.h"

namespace adaptpool::internal {

// What a Plan holds: geometry, which would be the same on any processor.
struct PlanState {
  const Layout& layout() const { return groups.layout(); }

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
  ItemGroups groups;
  // For a mode or median: on each axis, the windows of the group that has the widest.
  PerAxis<Windows> widest;

  CellFilter filter;
  // Whether the cells of each window are counted: on request, or since it can have too few.
  bool counts_cells = false;
  int64_t min_count = 1;
  uint64_t empty_window_bits = 0;
};

// Integers and float16 have too small a range for that.
inline bool SumsMayOverflow(const PlanState& plan) {
  return Adds(plan.reduction) && IsFloat(plan.input.dtype) && plan.input.dtype != DType::kFloat16;
}

// Plan::Create with a choice of block size. Tests use tiny blocks to put cuts everywhere.
absl::StatusOr<Plan> CreatePlan(const TensorInfo& input, const Spec& spec, int64_t block_bytes);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_PLAN_STATE_H_
