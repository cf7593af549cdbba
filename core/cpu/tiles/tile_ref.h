// What a thread needs to know to work on one tile.

#ifndef ADAPTPOOL_CORE_CPU_TILES_TILE_REF_H_
#define ADAPTPOOL_CORE_CPU_TILES_TILE_REF_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/cpu/tiles/cpu_plan.h"
#include "core/cpu/tiles/tiling.h"

namespace adaptpool::internal {

class Envelope;

// The part of the input that is in memory.
struct InputView {
  const std::byte* At(int64_t byte) const { return data + (byte - first_byte); }

  const std::byte* data = nullptr;
  int64_t first_byte = 0;
  InputTail tail;
};

// A tile, and where it belongs.
struct TileRef {
  const CpuPlan& plan;
  int64_t group_index;
  const CpuGroup& group;
  const Tile& tile;
  std::span<const std::byte> mask = {};  // The entries that this run has.
  Envelope* envelope = nullptr;          // Set if it is shared with a like tile of another plan.

  int64_t rows() const { return tile.items.size() * Volume(tile.bins, 0, group.first_trailing); }
  int64_t row_results() const { return Volume(tile.bins, group.first_trailing); }
};

// Tiles of one plan with equal keys differ only in their items, and so can share their tables.
struct TileKey {
  static TileKey Of(const TileRef& ref) { return {ref.group_index, ref.tile.bins}; }
  bool operator==(const TileKey&) const = default;

  bool SharesGroup(const TileKey& other) const { return group == other.group; }

  // Whether both are tiles of one group, with the same bins on the axes [first, last).
  bool SharesBins(const TileKey& other, int first, int last) const {
    return SharesGroup(other) &&
           std::equal(bins.begin() + first, bins.begin() + last, other.bins.begin() + first);
  }

  int64_t group = -1;
  Box bins;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_TILE_REF_H_
