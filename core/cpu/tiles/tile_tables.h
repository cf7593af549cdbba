// A tile's windows as the tables that kernels read, kept for the tiles that share them.

#ifndef ADAPTPOOL_CORE_CPU_TILES_TILE_TABLES_H_
#define ADAPTPOOL_CORE_CPU_TILES_TILE_TABLES_H_

#include <cstdint>
#include <optional>

#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/window_tables.h"

namespace adaptpool::internal {

// Positions count from the first cell that the tile reads in its block.
class TileTables {
 public:
  bool AreFor(const TileRef& ref, const Box& block) const {
    return key_ == TileKey::Of(ref) && block_ == block;
  }
  // Rebuilds only what differs from the tile before.
  void Build(const TileRef& ref, const Box& block);

  const AxisWindows& axis(int axis) const { return axes_[axis]; }
  const TapList& leading() const { return leading_; }
  int64_t first_position() const { return first_position_; }
  int64_t channels() const { return channels_; }
  int64_t row_positions() const { return row_positions_; }
  // The elements in a row that the first pass reads.
  int64_t columns() const { return row_positions_ * channels_; }
  // Whether each item has one row, which is the input as it stands.
  bool single_tap() const { return leading_.size() == 1; }
  // In bytes, from one row of the first pass to the next in an item. Unlike the length of a tile's
  // rows, this may decide the order of additions.
  int64_t row_pitch() const { return row_pitch_; }
  // See FoldArgs.
  int32_t sweep_taps() const { return sweep_taps_; }
  bool sweeps_once() const { return leading_.taps().widest <= sweep_taps_; }

  // Each is built when a row first needs it.
  Taps Trailing(const TileRef& ref);
  const AcrossArgs& Across(const TileRef& ref);
  bool has_across() const { return across_.has_value(); }
  const ResultWindows& WindowsOfResults(const TileRef& ref);
  int64_t LeastLookupVectors(const TileRef& ref);

 private:
  TileKey key_;
  Box block_;

  AxisWindows axes_[kChannels];
  int64_t first_position_ = 0;
  int64_t channels_ = 0;
  int64_t row_positions_ = 0;
  int64_t row_pitch_ = 0;
  TapList leading_;
  int32_t sweep_taps_ = 0;

  bool has_trailing_ = false;
  TapList trailing_;
  std::optional<AcrossArgs> across_;
  AcrossTables across_tables_;
  std::optional<ResultWindows> result_windows_;
  ResultTables result_tables_;
  std::optional<int64_t> lookup_vectors_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_TILE_TABLES_H_
