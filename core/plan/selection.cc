#include "core/plan/selection.h"

#include <algorithm>
#include <cstdint>

namespace adaptpool::internal {

int64_t MostCells(const PerAxis<Windows>& windows, int first_axis) {
  int64_t cells = 1;
  for (int axis = first_axis; axis < kChannels; ++axis) {
    cells *= CeilDiv(windows[axis].widest(), windows[axis].dilation());
  }
  return cells;
}

// Each step may move what the stream holds, so a step is never a tiny part of that.
int64_t AwaitedSlices(const PlanState& plan) {
  const int axis = plan.layout().first_axis;
  return std::max(plan.layout().blocks.thickness(axis), plan.widest[axis].widest() / 8);
}

int64_t HeldSlices(const PlanState& plan) {
  const Windows& widest = plan.widest[plan.layout().first_axis];
  return std::min(SaturatingAdd(widest.widest() - 1, AwaitedSlices(plan)),
                  plan.layout().input.length[plan.layout().first_axis]);
}

ItemGroup SelectingGroup(const PlanState& plan, int64_t index) {
  ItemGroup group = plan.groups[index];
  group.DeduplicateUpsampling(/*wide_channels=*/true);
  return group;
}

Box BinsEndingIn(const Layout& layout, const ItemGroup& group, Range slices) {
  Box bins = group.bins;
  Range& own = bins[layout.first_axis];
  const auto first_past = [&](int64_t slice) {
    return FirstWhere(
        own, [&](int64_t bin) { return group.windows[layout.first_axis][bin].end > slice; });
  };
  own = {first_past(slices.begin), first_past(slices.end)};
  return bins;
}

int64_t FirstNeededSlice(const PlanState& plan, int64_t item, int64_t slices) {
  const int axis = plan.layout().first_axis;
  const Range groups = plan.groups.Reading({item, item + 1});
  int64_t first = slices;
  for (int64_t index = groups.begin; index < groups.end; ++index) {
    const ItemGroup group = SelectingGroup(plan, index);
    const Range left = BinsEndingIn(plan.layout(), group, {slices, INT64_MAX})[axis];
    if (!left.empty()) first = std::min(first, group.windows[axis][left.begin].begin);
  }
  return first;
}

}  // namespace adaptpool::internal
