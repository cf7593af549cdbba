#include "core/cpu/prepared_plans.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/result_fields.h"
#include "core/plan/working_memory.h"

namespace adaptpool::internal {
namespace {

// What fits the L2 cache with room to spare.
constexpr int64_t kSharedBytes = 384 << 10;

}  // namespace

absl::Status PreparedPlans::Check(std::span<const Plan> plans) {
  if (plans.empty()) return absl::InvalidArgumentError("plans is empty; expected one or more");
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i].input() != plans[0].input()) {
      return absl::InvalidArgumentError(
          absl::StrCat("plans[", i, "] was made for another input than plans[0]"));
    }
    if (plans[i].state().filter.given_at_run) {
      return absl::InvalidArgumentError(absl::StrCat(
          "plans[", i, "] has a mask that is given_at_run; make an Operator from its spec"));
    }
  }
  return absl::OkStatus();
}

PreparedPlans::PreparedPlans(std::span<const Plan> plans)
    : plans_(plans.begin(), plans.end()), work_(TotalCost(plans).work) {
  prepared_.reserve(plans.size());
  for (const Plan& plan : plans) {
    prepared_.push_back(std::make_unique<PreparedPlan>(plan.state(), plans.size() > 1));
    most_at_once_ = std::min(most_at_once_, LargeScratchOf(plan.state()).tiles);
  }
}

absl::Status PreparedPlans::CheckOutputs(std::span<const OutputBuffers> outputs) const {
  if (outputs.size() != size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there are ", size(), " plans and ", outputs.size(), " outputs; expected the same number"));
  }
  for (size_t i = 0; i < size(); ++i) {
    const PlanState& plan = plans_[i].state();
    const int64_t sizes[] = {plan.output_bytes, plan.index_bytes, plan.count_bytes};
    static_assert(std::size(sizes) == std::size(kResultFields));
    for (const int64_t* expected = sizes; const ResultField& field : kResultFields) {
      const int64_t bytes = std::ssize(outputs[i].*field.buffer);
      if (bytes != *expected)
        return Invalid("outputs[", i, "].", field.name, " has ", bytes,
                       " bytes, but the plan writes ", *expected);
      ++expected;
    }
  }
  return absl::OkStatus();
}

Task PreparedPlans::TaskFor(size_t plan, int64_t group_index, const CpuGroup& group,
                            const Tile& tile) const {
  Task task = {plan, group_index, tile, tile.blocks};
  if (size() == 1) return task;
  const Shape& item = prepared_[plan]->layout().input;
  task.first_element = tile.items.begin * item.elements;
  for (int axis = 0; axis < kAxes; ++axis) {
    task.first_element += group.windows[axis][tile.bins[axis].begin].begin * item.stride[axis];
  }
  return task;
}

bool PreparedPlans::ForEachTask(size_t plan, Range items,
                                absl::FunctionRef<bool(const Task&)> visit) const {
  const CpuPlan& state = *prepared_[plan];
  const Layout& layout = state.layout();
  if (items.empty()) return true;
  // Every region, and every plan, takes its turn on a few planes while they are in cache.
  const int64_t step =
      state.groups().has_regions() || size() > 1
          ? RoundUp(kSharedBytes / (layout.input.elements * layout.element_bytes) + 1,
                    state.kernels.lanes)
          : items.size();
  bool more = true;
  for (Range part = {items.begin, items.begin}; more && part.end < items.end;) {
    part = {part.end, std::min(part.end + step, items.end)};
    const Range groups = state.groups().Reading(part);
    for (int64_t index = groups.begin; more && index < groups.end; ++index) {
      const CpuGroup group = state.Group(index);
      ForEachTile(
          group, layout, state.kernels.lanes, Intersect(part, group.items), group.bins,
          [&](const Tile& tile) { return more = visit(TaskFor(plan, index, group, tile)); });
    }
  }
  return more;
}

void SortByInput(std::vector<Task>& tasks) {
  if (!std::ranges::is_sorted(tasks, {}, &Task::first_element)) {
    std::ranges::stable_sort(tasks, {}, &Task::first_element);
  }
}

}  // namespace adaptpool::internal
