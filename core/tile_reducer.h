#ifndef ADAPTPOOL_CORE_TILE_REDUCER_H_
#define ADAPTPOOL_CORE_TILE_REDUCER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/pacer.h"
#include "core/scratch.h"
#include "core/taps.h"
#include "core/tile_ref.h"

namespace adaptpool::internal {

// Some rows of a tile's results, packed, and still as lanes.
struct ResultRows {
  Range rows;
  const std::byte* values = nullptr;
  const std::byte* indices = nullptr;
  // Added to an index, it gives the position in the whole plane.
  int64_t index_base = 0;
  Lookahead* ahead = nullptr;  // Null if no input is being read.
};

// Reduces the part of a tile's windows that lies in one block. It turns windows into the tables
// that kernels read, and runs the job's two passes on a few rows at a time, so that everything
// between the input and the results stays in cache. One thread's scratch memory lives here.
class TileReducer {
 public:
  using Sink = absl::FunctionRef<void(const ResultRows&)>;
  // Tells where the sink will write some rows, if that is not in cache.
  using Places = absl::FunctionRef<std::span<const Stretch>(Range rows)>;

  void Reduce(const TileRef& ref, const Box& block, const InputView& input, Places places,
              Sink sink);

 private:
  class Pass;

  void Prepare(const TileRef& ref, const Box& block);
  Taps TrailingTaps(const TileRef& ref);
  const ResultWindows& WindowsOfResults(const TileRef& ref);

  // What the tables describe.
  TileKey key_;
  Box block_;

  AxisWindows axes_[kChannels];
  int64_t first_position_ = 0;
  int64_t channels_ = 0;
  int64_t row_positions_ = 0;
  TapList leading_;
  int32_t sweep_taps_ = 0;

  // Each is built when a row first needs it.
  bool has_trailing_ = false;
  TapList trailing_;
  std::optional<AcrossArgs> across_;
  AcrossTables across_tables_;
  std::optional<ResultWindows> result_windows_;
  ResultTables result_tables_;
  std::optional<int64_t> lookup_vectors_;

  Pacer pacer_;
  PartialsScratch spare_[2];
  PartialsScratch folded_;
  PartialsScratch results_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_TILE_REDUCER_H_
