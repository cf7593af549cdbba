#include "core/plan/layout.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

namespace adaptpool::internal {
namespace {

// Narrow elements are widened in scratch, which this keeps to a few MiB a thread.
constexpr int64_t kBlockElements = 1 << 20;

}  // namespace

Shape Shape::Of(const PerAxis<int64_t>& lengths) {
  Shape shape{.length = lengths, .elements = 1};
  for (int axis = kAxes - 1; axis >= 0; --axis) {
    shape.stride[axis] = shape.elements;
    shape.elements *= lengths[axis];
  }
  return shape;
}

BlockGrid::BlockGrid(const Shape& item, int64_t element_bytes, int64_t block_bytes)
    : item_(item), thickness_(item.length) {
  const int64_t limit = std::min(block_bytes / element_bytes, kBlockElements);
  splits_ = item.elements > limit;
  for (int axis = 0; splits_ && axis < kAxes; ++axis) {
    thickness_[axis] = std::clamp<int64_t>(limit / item.stride[axis], 1, item.length[axis]);
  }
}

int64_t BlockGrid::max_elements() const { return Shape::Of(thickness_).elements; }

Box BlockGrid::Block(const PerAxis<int64_t>& coordinates) const {
  Box block;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t begin = coordinates[axis] * thickness_[axis];
    block[axis] = {begin, begin + std::min(thickness_[axis], item_.length[axis] - begin)};
  }
  return block;
}

PerAxis<int64_t> BlockGrid::BlockHolding(int64_t element) const {
  PerAxis<int64_t> coordinates;
  for (int axis = 0; axis < kAxes; ++axis) {
    coordinates[axis] = element / item_.stride[axis] % item_.length[axis] / thickness_[axis];
  }
  return coordinates;
}

Range BlockGrid::ElementsOfBlock(int64_t element) const {
  const int64_t item = element - element % item_.elements;

  const Box block = Block(BlockHolding(element));
  const int64_t begin =
      item + item_.Offset({block[0].begin, block[1].begin, block[2].begin, block[3].begin});
  return {begin, begin + Volume(block)};
}

bool WindowsMaySkipBlocks(const Layout& layout) {
  for (int axis = 0; axis < kChannels; ++axis) {
    if (layout.windows[axis].dilation() == 1) continue;
    const int64_t thinnest = (layout.input.length[axis] - 1) % layout.blocks.thickness(axis) + 1;
    if (layout.windows[axis].dilation() > thinnest) return true;
  }
  return false;
}

double Overlap(const Layout& layout) {
  double overlap = 1;
  for (int axis = layout.first_axis; axis < kChannels; ++axis) {
    const Windows& windows = layout.windows[axis];
    const FixedAxis pool = windows.AsFixed();
    // Sliding lays out a window's whole span, and all that lies between two windows' starts.
    if (pool.span() > INT64_MAX / 4 || pool.stride > std::min(pool.span(), windows.length()))
      return 1;
    const int64_t kernel = std::min(pool.kernel, CeilDiv(windows.length(), pool.dilation));
    overlap *= std::min(static_cast<double>(kernel) / static_cast<double>(pool.stride),
                        static_cast<double>(windows.bins()));
  }
  return WindowsMaySkipBlocks(layout) ? 1 : overlap;
}

int64_t SlidingWork(const Layout& layout) {
  int64_t passes = 0;
  int64_t elements = layout.items * std::max(layout.input.elements, layout.output.elements);
  for (int axis = layout.first_axis; axis < kChannels; ++axis) {
    const Windows& windows = layout.windows[axis];
    passes += std::bit_width<uint64_t>(std::min(windows.widest(), layout.blocks.thickness(axis)));
    // A window is slid in each block that it crosses.
    elements = SaturatingMul(elements, CeilDiv(windows.widest(), layout.blocks.thickness(axis)));
  }
  return SaturatingMul(elements, passes);
}

Layout MakeLayout(int64_t outer, std::span<const Windows> pooled, int64_t inner,
                  int64_t element_bytes, int64_t block_bytes, Simplify simplify) {
  while (simplify.drop_trailing_identity && pooled.size() > 1 && pooled.back().is_identity()) {
    inner *= pooled.back().length();
    pooled = pooled.first(pooled.size() - 1);
  }
  while (simplify.drop_leading_identity && pooled.size() > 1 && pooled.front().is_identity()) {
    outer *= pooled.front().length();
    pooled = pooled.subspan(1);
  }

  Layout layout{.items = outer, .element_bytes = element_bytes, .first_axis = kLastPooled};
  layout.windows[kChannels] = Windows::Identity(inner);
  layout.windows[kLastPooled] = pooled.back();
  for (auto axis = pooled.rbegin() + 1; axis != pooled.rend(); ++axis) {
    const Windows& next = layout.windows[layout.first_axis];
    const bool merges = simplify.merge_global_axes && next.is_global();
    layout.first_scale = merges ? next.length() : 1;
    if (!merges) --layout.first_axis;
    layout.windows[layout.first_axis] = axis->Scaled(layout.first_scale);
  }

  PerAxis<int64_t> lengths;
  PerAxis<int64_t> outputs;
  for (int axis = 0; axis < kAxes; ++axis) {
    lengths[axis] = layout.windows[axis].length();
    outputs[axis] = layout.windows[axis].outputs();
  }
  layout.input = Shape::Of(lengths);
  layout.output = Shape::Of(outputs);
  layout.blocks = BlockGrid(layout.input, element_bytes, block_bytes);
  return layout;
}

}  // namespace adaptpool::internal
