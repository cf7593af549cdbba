// A tile's windows as the tables that kernels read, kept for the tiles that share them.

#ifndef ADAPTPOOL_CORE_CPU_TILES_TILE_TABLES_H_
#define ADAPTPOOL_CORE_CPU_TILES_TILE_TABLES_H_

#include <cstdint>
#include <optional>

#include "core/cpu/tiles/share_tables.h"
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
  const WindowListTables& leading() const { return leading_; }
  const ShareTables& shares() const { return shares_; }
  int64_t first_position() const { return first_position_; }
  int64_t channels() const { return channels_; }
  int64_t row_positions() const { return row_positions_; }
  // The elements in a row that the first pass reads.
  int64_t columns() const { return row_positions_ * channels_; }
  // Whether each item has one row, which is the input as it stands.
  bool single_term() const { return single_term_; }
  // See RowArgs.
  int32_t sweep_terms() const { return sweep_terms_; }
  bool sweeps_once() const { return leading_.terms().widest <= sweep_terms_; }

  // Each is built when a row first needs it.
  WindowLists Trailing(const TileRef& ref);
  TransposedArgs Transposed(const TileRef& ref, ThreadScratch& scratch);
  bool has_transposed() const { return transposed_.has_value(); }
  const ResultWindows& WindowsOfResults(const TileRef& ref);
  int64_t LeastPermuteVectors(const TileRef& ref);

 private:
  TileKey key_;
  Box block_;

  AxisWindows axes_[kChannels];
  int64_t first_position_ = 0;
  int64_t channels_ = 0;
  int64_t row_positions_ = 0;
  WindowListTables leading_;
  ShareTables shares_;
  bool single_term_ = false;
  int32_t sweep_terms_ = 0;

  bool has_trailing_ = false;
  WindowListTables trailing_;
  std::optional<TransposedArgs> transposed_;
  TransposedTables transposed_tables_;
  std::optional<ResultWindows> result_windows_;
  ResultTables result_tables_;
  std::optional<int64_t> permute_vectors_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_TILE_TABLES_H_
