#ifndef ADAPTPOOL_CORE_CPU_TILES_TILING_H_
#define ADAPTPOOL_CORE_CPU_TILES_TILING_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/cpu/tiles/cpu_plan.h"
#include "core/plan/layout.h"

namespace adaptpool::internal {

// A box of bins in some items of a group: what one thread does at a time. All of its windows lie
// in the same blocks. Results do not depend on how items are shared among tiles.
//
// A tile's results are taken as *rows*, one for each item and bin of the leading axes.
struct Tile {
  bool operator==(const Tile&) const = default;

  Range items;
  Box bins;
  Box blocks;  // Coordinates in the BlockGrid.
};

// Tiles the `bins` of `items`. The bins are all of the group's, or those
// that overlap one block; either way a bin is in the same tile. Stops when `visit` returns false.
void ForEachTile(const CpuGroup& group, const Layout& layout, int64_t lanes, Range items,
                 const Box& bins, absl::FunctionRef<bool(const Tile&)> visit);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_TILING_H_
