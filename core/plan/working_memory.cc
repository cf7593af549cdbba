#include "core/plan/working_memory.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "adaptpool/stream.h"
#include "core/plan/selection.h"

namespace adaptpool {
namespace internal {
namespace {

// Blocks advance along the first axis. Its bins that are unfinished at any time are those over the
// cuts at both ends of one block.
int64_t UnfinishedBins(const Layout& layout, const ItemGroup& group) {
  const int axis = layout.first_axis;
  const Windows& windows = group.windows[axis];
  const Range bins = group.bins[axis];
  if (Volume(group.bins) == 0) return 0;
  const Range span = {windows[bins.begin].begin, windows[bins.end - 1].end};
  const int64_t thickness = layout.blocks.thickness(axis);
  const bool cut_deeper = layout.blocks.max_elements() < layout.input.stride[axis];
  const int64_t cuts = cut_deeper ? 2 : (span.end - 1) / thickness - span.begin / thickness;
  return std::min(bins.size(),
                  SaturatingMul(windows.MostOverACell(bins), std::min<int64_t>(cuts, 3)));
}

// A value of 4 or 8 bytes, and its index or its rounding error. A sum that overflows takes 16 more,
// and a count of cells is another sum, as is an extra one.
int64_t PartialBytesOfResult(const PlanState& plan) {
  const int64_t value = Adds(plan.reduction) ? SizeOf(plan.summing.lanes)
                                             : std::max<int64_t>(SizeOf(plan.output.dtype), 4);
  return value + (plan.indices ? 8 : value) + (SumsMayOverflow(plan) ? 16 : 0) +
         (plan.counts_cells ? 2 * value : 0) + (plan.has_extra_sums ? 2 * value : 0);
}

int64_t PartialBytesOfGroup(const PlanState& plan, const ItemGroup& group) {
  // Each tile's arrays have slack, which counts where windows are so large that tiles have few.
  const int64_t tile_overhead = plan.has_extra_sums ? 3072 : plan.counts_cells ? 2048 : 1024;
  const Layout& layout = plan.layout();
  int64_t window = 1;
  for (int axis = 0; axis < kChannels; ++axis) {
    window *= std::min(group.windows[axis].widest(), layout.blocks.thickness(axis));
  }
  const int64_t results = Volume(group.bins, layout.first_axis + 1);
  const int64_t tiles = CeilDiv(
      results,
      std::max(kTileChannels / window, std::min(group.bins[kChannels].size(), kTileChannels)));
  const int64_t result_bytes = PartialBytesOfResult(plan);
  return SaturatingMul(
      UnfinishedBins(layout, group),
      SaturatingAdd(SaturatingMul(results, result_bytes), SaturatingMul(tiles, tile_overhead)));
}

int64_t PartialResultBytes(const PlanState& plan) {
  if (Selects(plan.reduction) || !plan.layout().blocks.splits()) return 0;
  // Only groups on the same items are under way together, and those follow each other.
  int64_t most = 0;
  int64_t together = 0;
  Range items;
  for (int64_t index = 0; index < plan.groups.size(); ++index) {
    ItemGroup group = plan.groups[index];
    group.DeduplicateUpsampling(/*wide_channels=*/false);
    together = SaturatingAdd(group.items == items ? together : 0, PartialBytesOfGroup(plan, group));
    items = group.items;
    most = std::max(most, together);
  }
  return most;
}

}  // namespace

int64_t AwaitedBytes(const PlanState& plan, int64_t items) {
  const Layout& layout = plan.layout();
  if (TakesSlices(plan)) return AwaitedSlices(plan) * SliceBytes(layout);
  const int64_t block = layout.blocks.max_elements() * layout.element_bytes;
  if (plan.groups.size() == 0 || block == 0 || layout.blocks.splits()) return block;
  const int64_t most = RoundUp(kBlockBytes / 2, block);
  if (plan.work / 8 > layout.items * layout.input.elements) return most;
  return std::min(std::min(items, kMostItemsTogether) * block, most);
}

// One plan holds one unfinished block, or the slices of its unfinished windows. Plans that cut the
// input differently may hold a block more: the one that is being completed.
int64_t StagingBytes(std::span<const Plan> plans) {
  if (plans.empty()) return 0;
  int64_t block = 0;
  int64_t held = 0;
  for (const Plan& plan : plans) {
    const PlanState& state = plan.state();
    block = std::max(block, AwaitedBytes(state, kMostItemsTogether));
    if (TakesSlices(state)) held = std::max(held, HeldSlices(state) * SliceBytes(state.layout()));
  }
  return std::min(plans[0].state().input_bytes,
                  SaturatingAdd(std::max(held, block), plans.size() > 1 ? block : 0));
}

}  // namespace internal

int64_t Stream::WorkingBytes(std::span<const Plan> plans) {
  int64_t bytes = internal::StagingBytes(plans);
  for (const Plan& plan : plans) {
    bytes = internal::SaturatingAdd(bytes, internal::PartialResultBytes(plan.state()));
    bytes = internal::SaturatingAdd(bytes, internal::CopiesOf(plan.state()).bytes);
  }
  return bytes;
}

}  // namespace adaptpool
