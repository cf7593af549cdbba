#ifndef ADAPTPOOL_CORE_PLAN_LAYOUT_H_
#define ADAPTPOOL_CORE_PLAN_LAYOUT_H_

#include <array>
#include <cstdint>
#include <span>

#include "core/base/range.h"
#include "core/plan/windows.h"

namespace adaptpool::internal {

// Every job is a number of *items*, each with the same four axes: three pooled ones, of which the
// first may have length 1, and then the channels, whose windows are the identity.
inline constexpr int kAxes = 4;
inline constexpr int kChannels = 3;
inline constexpr int kLastPooled = 2;

template <typename T>
using PerAxis = std::array<T, kAxes>;
using Box = PerAxis<Range>;

inline int64_t Product(std::span<const int64_t> lengths) {
  int64_t product = 1;
  for (const int64_t length : lengths) product *= length;
  return product;
}

// The product of the sizes of axes [first, last).
inline int64_t Volume(const Box& box, int first = 0, int last = kAxes) {
  int64_t volume = 1;
  for (int axis = first; axis < last; ++axis) volume *= box[axis].size();
  return volume;
}

inline PerAxis<int64_t> FirstPoint(const Box& box) {
  return {box[0].begin, box[1].begin, box[2].begin, box[3].begin};
}

// Moves on to the box's next point in row-major order, if it has one.
inline bool NextPoint(const Box& box, PerAxis<int64_t>& point) {
  int axis = kAxes - 1;
  for (; axis >= 0 && ++point[axis] == box[axis].end; --axis) point[axis] = box[axis].begin;
  return axis >= 0;
}

// Calls `visit(corner)` for each point of a box that is not empty, in row-major order, while that
// returns true.
template <class Visit>
void ForEachPoint(const Box& box, Visit visit) {
  PerAxis<int64_t> point = FirstPoint(box);
  while (visit(point) && NextPoint(box, point)) {
  }
}

// A dense item.
struct Shape {
  static Shape Of(const PerAxis<int64_t>& lengths);

  int64_t Offset(const PerAxis<int64_t>& point) const {
    return point[0] * stride[0] + point[1] * stride[1] + point[2] * stride[2] + point[3];
  }

  PerAxis<int64_t> length = {};
  PerAxis<int64_t> stride = {};  // In elements.
  int64_t elements = 0;
};

// A stream holds about one block, and few windows of a volume should cross a cut: at 2 MiB a block
// has a dozen slices of 256x150 floats. Changing it changes the last bits of some means.
inline constexpr int64_t kBlockBytes = 2 << 20;

// Cuts an item into blocks, each contiguous in memory. The cuts depend on the item's shape and
// dtype alone. A window that crosses one is reduced block by block, and the parts merged in order,
// so the arithmetic is the same however the blocks arrive and whichever threads take them.
class BlockGrid {
 public:
  BlockGrid() = default;
  BlockGrid(const Shape& item, int64_t element_bytes, int64_t block_bytes);

  // Whether an item has more than one block.
  bool splits() const { return splits_; }
  int64_t thickness(int axis) const { return thickness_[axis]; }
  int64_t max_elements() const;

  // The part of an item that the block with these coordinates holds.
  Box Block(const PerAxis<int64_t>& coordinates) const;
  PerAxis<int64_t> BlockHolding(int64_t element) const;
  // Where the block that holds `element` lies. Both count from the start of the whole input.
  Range ElementsOfBlock(int64_t element) const;

 private:
  Shape item_;
  PerAxis<int64_t> thickness_ = {};
  bool splits_ = false;
};

// A plan's input and output as items.
struct Layout {
  int64_t items = 0;
  Shape input;
  Shape output;
  BlockGrid blocks;
  int64_t element_bytes = 0;
  // The windows of a whole item. Lengths and regions replace some of them for each group.
  PerAxis<Windows> windows;
  // The first pooled axis that is in use, and the factor that merging has scaled it by.
  int first_axis = 0;
  int64_t first_scale = 1;
};

// Whether a dilated window can step over a whole block, or a whole axis.
bool WindowsMaySkipBlocks(const Layout& layout);

// How many windows of a fixed pool hold a cell that lies far from the edges, or else 1.
double Overlap(const Layout& layout);

// From this overlap on, windows are *slid*: wide ones are made from narrower ones, which they
// share. A back end may start to do so sooner.
inline constexpr double kSlidOverlap = 32;

// The elements that sliding reads and writes, in proportion.
int64_t SlidingWork(const Layout& layout);

// Which rewrites MakeLayout may apply.
struct Simplify {
  bool merge_global_axes = false;
  // Treat a pooled axis whose windows are the identity as a kept one. That changes the indices.
  bool drop_leading_identity = false;
  bool drop_trailing_identity = false;
};

// Lays out [outer, pooled..., inner], none of them empty, with as few pooled axes as it can.
Layout MakeLayout(int64_t outer, std::span<const Windows> pooled, int64_t inner,
                  int64_t element_bytes, int64_t block_bytes, Simplify simplify);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_LAYOUT_H_
