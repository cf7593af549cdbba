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

int64_t LaneBytes(const PlanState& plan) {
  return std::max<int64_t>(SizeOf(Adds(plan.reduction) ? plan.summing.lanes : plan.output.dtype),
                           4);
}

// A count of cells and an extra sum are each a lane and its rounding error.
int64_t TallyBytes(const PlanState& plan) { return 2 * plan.tallies() * LaneBytes(plan); }

// A value, and its index or its rounding error. A sum that overflows takes 16 bytes more.
int64_t PartialBytesOfResult(const PlanState& plan) {
  return LaneBytes(plan) + (plan.indices ? 8 : LaneBytes(plan)) + (SumsMayOverflow(plan) ? 16 : 0) +
         TallyBytes(plan);
}

// The smallest tile spans two windows on each axis, and has gaps for what a block lacks of them.
int64_t SlidTileBytes(const PlanState& plan) {
  const Layout& layout = plan.layout();
  if (Overlap(layout) < kLeastSlidOverlap) return 0;
  int64_t lanes = std::min(layout.blocks.thickness(kChannels), kMostSlidChannels);
  for (int axis = layout.first_axis; axis < kChannels; ++axis) {
    const Windows& windows = layout.windows[axis];
    const int64_t thickness = layout.blocks.thickness(axis);
    const int64_t widest = std::min(windows.widest(), thickness);
    const bool has_gap = windows.overhangs() || thickness < windows.length();
    const int64_t gap = has_gap ? widest + windows.dilation() - 2 : 0;
    lanes *= std::min(2 * widest, thickness) + (axis == layout.first_axis ? 2 * gap : gap);
  }
  return lanes * (2 * LaneBytes(plan) + TallyBytes(plan));
}

int64_t PartialBytesOfGroup(const PlanState& plan, const ItemGroup& group) {
  // Each tile's arrays have slack, which counts where windows are so large that tiles have few.
  const int64_t tile_overhead = 1024 * (1 + plan.tallies());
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

LargeScratch LargeScratchOf(const PlanState& plan) {
  constexpr int64_t kScratchSlidBytes = 8 << 20;
  // Threads together take no more than this, or else what one tile needs.
  constexpr int64_t kMostBytes = 32 << 20;
  if (plan.groups.size() == 0) return {};
  const bool selects = Selects(plan.reduction);
  const int64_t bytes =
      selects ? MostCells(plan.widest) * plan.layout().element_bytes : SlidTileBytes(plan);
  if (bytes <= (selects ? kScratchWindowBytes : kScratchSlidBytes)) return {};
  const int64_t tiles = std::clamp<int64_t>(kMostBytes / bytes, 1, Product(plan.output.shape));
  return {tiles, tiles * bytes};
}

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
    bytes = internal::SaturatingAdd(bytes, internal::LargeScratchOf(plan.state()).bytes);
  }
  return bytes;
}

}  // namespace adaptpool
