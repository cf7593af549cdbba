// Windows as the tables that kernels read.

#ifndef ADAPTPOOL_CORE_CPU_TILES_WINDOW_TABLES_H_
#define ADAPTPOOL_CORE_CPU_TILES_WINDOW_TABLES_H_

#include <cstdint>
#include <vector>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/tiles/scratch.h"
#include "core/plan/layout.h"

namespace adaptpool::internal {

// Lists Windows::Size for each of `bins`. The array needs a Scratch's slack.
void ListSizes(const Windows& windows, Range bins, double* sizes);

// The windows of one axis, clipped to a block, and counted from the first one's start.
struct AxisWindows {
  // Much faster than taking them one by one. They must span less than 32 bits.
  void List(const Windows& windows, Range bins, Range block);

  Spans spans() const { return {starts.data(), ends.data(), count}; }
  int64_t extent() const { return ends.data()[count - 1]; }

  Scratch<int32_t> starts;
  Scratch<int32_t> ends;
  int64_t count = 0;
  int64_t origin = 0;
  // A window has every so many positions from its start, which is then no longer ascending.
  int64_t dilation = 1;
  int64_t stride = 0;  // In positions.
  bool whole = false;  // Whether the block clips none.
};

class WindowListTables {
 public:
  // Lists the windows of the axes [first, last), in row-major order.
  void Build(const AxisWindows (&axes)[kChannels], int first, int last);
  WindowLists terms() const { return {positions_.data(), bounds_.data(), count_, widest_}; }
  int64_t size() const { return bounds_.data()[count_]; }
  // No position is greater.
  int64_t last_position() const { return last_position_; }

 private:
  Scratch<int32_t> positions_;
  Scratch<int32_t> bounds_;
  int64_t count_ = 0;
  int64_t widest_ = 0;
  int64_t last_position_ = 0;
};

// The tables of `transposed`.
class TransposedTables {
 public:
  // Returns the arguments that do not depend on the rows. They are good until the next call.
  TransposedArgs Build(const WindowLists& windows, int64_t channels, const Kernels& kernels);
  // What TransposedArgs::transposed needs.
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const int32_t* ListRanks(int64_t channels, uint64_t flip);

  std::vector<Strip> strips_;
  int64_t scratch_bytes_ = 0;
  Scratch<int32_t> column_flips_;
  Scratch<int32_t> widths_;
  Scratch<int32_t> offsets_;
  Scratch<int32_t> positions_;
};

// The tables of `gather` and `permute`.
class ResultTables {
 public:
  // No window is wider than `widest`.
  ResultWindows Build(AxisWindows& windows, int64_t widest, int64_t channels);

 private:
  Scratch<int32_t> starts_;
  Scratch<int32_t> ends_;
  Scratch<int32_t> offsets_;
};

// The least PermuteArgs::vectors that will do for these windows.
int64_t PermuteVectors(const ResultWindows& windows, int64_t lanes);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_WINDOW_TABLES_H_
