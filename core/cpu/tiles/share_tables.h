#ifndef ADAPTPOOL_CORE_CPU_TILES_SHARE_TABLES_H_
#define ADAPTPOOL_CORE_CPU_TILES_SHARE_TABLES_H_

#include <cstdint>
#include <vector>

#include "core/cpu/kernels/summing_kernels.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/window_tables.h"

namespace adaptpool::internal {

// The shares of a tile's area windows. The first pass multiplies each term by its own. The second
// knows none, so the edges of each window are taken out of a row before it, and added after.
class ShareTables {
 public:
  // `old` is the tile that it was last built for.
  void Build(const TileRef& ref, const Box& block, const AxisWindows (&axes)[kChannels],
             const TileKey& old);

  // One for each term of the leading axes, or null if it was never built.
  const double* terms() const { return terms_.data(); }
  // It has no results if the second pass has no shares.
  const Edges& edges() const { return edges_; }

 private:
  void ListTerms(const TileRef& ref, const Box& block, const AxisWindows (&axes)[kChannels]);
  template <typename Lane>
  void ListEdges(const TileRef& ref, Range block, const AxisWindows& axis);

  std::vector<double> terms_;
  Edges edges_;
  Range edges_block_;
  Scratch<double> of_windows_[2];
  Scratch<int32_t> offsets_[2];
  Scratch<> shares_[2];
  Scratch<> inside_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_SHARE_TABLES_H_
