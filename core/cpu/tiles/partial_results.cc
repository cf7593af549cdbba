#include "core/cpu/tiles/partial_results.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/system/float_environment.h"

namespace adaptpool::internal {
namespace {

int64_t PartialIndexBytes(const Kernels& kernels) {
  return kernels.indexed() ? int64_t{sizeof(int64_t)} : kernels.lane_bytes;
}

// Blocks advance along the first axis. Its cells that are unfinished at any time are those over the
// cuts at both ends of one block.
int64_t UnfinishedCells(const Layout& layout, const CpuGroup& group) {
  const int axis = layout.first_axis;
  const Windows& windows = group.windows[axis];
  const Range cells = group.cells[axis];
  if (cells.empty()) return 0;
  const Range span = {windows[cells.begin].begin, windows[cells.end - 1].end};
  const int64_t thickness = layout.blocks.thickness(axis);
  const bool cut_deeper = layout.blocks.max_elements() < layout.input.stride[axis];
  const int64_t cuts = cut_deeper ? 2 : (span.end - 1) / thickness - span.begin / thickness;
  const int64_t over_a_point =
      MulDiv(cells.size(), std::min(windows.widest(), span.size()), span.size()).ceil() + 1;
  return std::min(cells.size(), SaturatingMul(over_a_point, std::min<int64_t>(cuts, 3)));
}

int64_t PartialBytesOfGroup(const CpuPlan& plan, const CpuGroup& group) {
  // Each tile's arrays have slack, which counts where windows are so large that tiles have few.
  constexpr int64_t kTileOverhead = 4 * kSlackBytes;
  const Layout& layout = plan.layout();
  int64_t window = 1;
  for (int axis = 0; axis < kChannels; ++axis) {
    window *= std::min(group.windows[axis].widest(), layout.blocks.thickness(axis));
  }
  const int64_t results = Volume(group.cells, layout.first_axis + 1);
  const int64_t tiles = CeilDiv(
      results,
      std::max(kRowElements / window, std::min(group.cells[kChannels].size(), kRowElements)));
  const int64_t result_bytes = plan.kernels.lane_bytes + PartialIndexBytes(plan.kernels) +
                               (SumsMayOverflow(plan) ? int64_t{sizeof(WideSum)} : 0);
  return SaturatingMul(
      UnfinishedCells(layout, group),
      SaturatingAdd(SaturatingMul(results, result_bytes), SaturatingMul(tiles, kTileOverhead)));
}

}  // namespace

int64_t PartialResultBytes(const CpuPlan& plan) {
  if (!plan.layout().blocks.splits()) return 0;
  // Only groups on the same items are under way together, and those follow each other.
  int64_t most = 0;
  int64_t together = 0;
  Range items;
  for (int64_t index = 0; index < plan.groups().size(); ++index) {
    const CpuGroup group = plan.Group(index);
    together = SaturatingAdd(group.items == items ? together : 0, PartialBytesOfGroup(plan, group));
    items = group.items;
    most = std::max(most, together);
  }
  return most;
}

void PartialResults::AddBlock(const TileRef& ref, const Box& block, const InputView& input,
                              bool first, TileReducer& reducer) {
  const Kernels& kernels = ref.plan.kernels;
  const bool indexed = kernels.indexed();
  const int64_t index_bytes = PartialIndexBytes(kernels);
  const int64_t row_results = ref.row_results();
  if (first) {
    const int64_t results = ref.rows() * row_results;
    overflowed_.Clear();
    values_.Reserve(results * kernels.lane_bytes);
    std::memset(indices_.Reserve(results * index_bytes), 0, results * index_bytes);
  }
  reducer.Reduce(ref, block, input, [&](const ResultRows& rows) {
    thread_local Scratch<> widened;
    const int64_t offset = rows.rows.begin * row_results;
    const int64_t count = rows.rows.size() * row_results;
    const Partials total = {values_.data() + offset * kernels.lane_bytes,
                            indices_.data() + offset * index_bytes};
    std::byte* indices = nullptr;
    if (indexed) {
      indices = first ? total.indices : widened.Reserve(count * index_bytes);
      kernels.widen_indices(rows.indices, count, rows.index_base, {indices});
    }
    if (first) {
      std::memcpy(total.values, rows.values, count * kernels.lane_bytes);
    } else {
      kernels.merge(rows.values, indices, count, total);
    }
  });
  RedoOverflows(ref, block, input, FloatEnvironment::Overflowed());
}

void PartialResults::Add(const TileRef& ref, const Box& block, const InputView& input,
                         const PartialResults& next) {
  ref.plan.kernels.merge(next.values_.data(), next.indices_.data(), ref.rows() * ref.row_results(),
                         {values_.data(), indices_.data()});
  RedoOverflows(ref, block, input, FloatEnvironment::Overflowed() || !next.overflowed_.empty());
}

void PartialResults::RedoOverflows(const TileRef& ref, const Box& block, const InputView& input,
                                   bool overflowed) {
  if (!SumsMayOverflow(ref.plan)) return;
  overflowed_.AddBlock(ref, block, input, {values_.data(), indices_.data()}, overflowed);
}

void PartialResults::Write(const TileRef& ref, OutputBuffers outputs, TileWriter& writer) const {
  writer.Begin(ref, outputs);
  writer.Write({{0, ref.rows()}, values_.data(), indices_.data()},
               ref.plan.kernels.store_wide_indices, sizeof(int64_t));
  overflowed_.ForEachMean(ref, values_.data(),
                          [&](int64_t result, double mean) { writer.Replace(result, mean); });
  writer.End();
}

}  // namespace adaptpool::internal
