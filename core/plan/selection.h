// The geometry of a mode or a median. These *select* a cell from a whole window, and cannot be
// merged from parts, so blocks cut none of their windows. A *slice* is what an item holds at one
// position of its first pooled axis.

#ifndef ADAPTPOOL_CORE_PLAN_SELECTION_H_
#define ADAPTPOOL_CORE_PLAN_SELECTION_H_

#include <cstdint>

#include "core/plan/plan_state.h"

namespace adaptpool::internal {

// A cell counts this many times in the work, since it is copied, and compared or counted in passes.
inline constexpr int64_t kSelectionWork = 8;

// A thread copies a large window before it selects. A copy of up to this size is its scratch.
inline constexpr int64_t kScratchWindowBytes = 1 << 20;

// The most cells that the windows of a moving median sort together. Their places fit 16 bits.
inline constexpr int64_t kMostPlacedCells = (1 << 16) - 128;

// No window has more cells on the axes from `first_axis` on.
int64_t MostCells(const PerAxis<Windows>& windows, int first_axis = 0);

// Whether a stream takes the plan's items some slices at a time.
inline bool TakesSlices(const PlanState& plan) {
  return Selects(plan.reduction) && plan.layout().blocks.splits();
}

inline int64_t SliceBytes(const Layout& layout) {
  return layout.input.stride[layout.first_axis] * layout.element_bytes;
}

// The slices that a stream waits for, and the most that it holds, those included.
int64_t AwaitedSlices(const PlanState& plan);
int64_t HeldSlices(const PlanState& plan);

// A group as it is run. Deduplicating adds windows that no output has, and a stream must keep their
// slices too.
ItemGroup SelectingGroup(const PlanState& plan, int64_t index);

// The bins of a group whose windows end in these slices.
Box BinsEndingIn(const Layout& layout, const ItemGroup& group, Range slices);

// The first slice of `item` that is still needed, once the windows within `slices` are done.
int64_t FirstNeededSlice(const PlanState& plan, int64_t item, int64_t slices);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_SELECTION_H_
