#ifndef ADAPTPOOL_CORE_TILE_REDUCER_H_
#define ADAPTPOOL_CORE_TILE_REDUCER_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/plan_state.h"
#include "core/scratch.h"
#include "core/tiling.h"

namespace adaptpool::internal {

// The part of the input that is in memory.
struct InputView {
  const std::byte* At(int64_t byte) const { return data + (byte - first_byte); }

  const std::byte* data = nullptr;
  int64_t first_byte = 0;
  InputTail tail;
};

// A tile, and where it belongs.
struct TileRef {
  const PlanState& plan;
  int64_t job_index;
  const Job& job;
  const Tile& tile;

  int64_t rows() const { return tile.items.size() * Volume(tile.cells, 0, job.first_trailing); }
  int64_t row_results() const { return Volume(tile.cells, job.first_trailing); }
};

// Tiles with equal keys differ only in their items, and so can share their tables.
struct TileKey {
  static TileKey Of(const TileRef& ref) { return {ref.plan.id, ref.job_index, ref.tile.cells}; }
  bool operator==(const TileKey&) const = default;

  uint64_t plan = 0;
  int64_t job = 0;
  Box cells;
};

// Some rows of a tile's results, packed, and still as lanes.
struct ResultRows {
  Range rows;
  const std::byte* values = nullptr;
  const std::byte* indices = nullptr;
  // Added to an index, it gives the position in the whole plane.
  int64_t index_base = 0;
};

// Reduces the part of a tile's windows that lies in one block. It turns windows into the tables
// that kernels read, and runs the job's two passes on a few rows at a time, so that everything
// between the input and the results stays in cache. One thread's scratch memory lives here.
class TileReducer {
 public:
  using Sink = absl::FunctionRef<void(const ResultRows&)>;

  void Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink);

 private:
  // The windows of one axis, clipped to the block, and counted from the first one's start.
  struct AxisWindows {
    Spans spans() const { return {starts.data(), ends.data(), count}; }

    Scratch<int32_t> starts;
    Scratch<int32_t> ends;
    int64_t count = 0;
    int64_t origin = 0;
    int64_t stride = 0;  // In positions.
  };

  class TapList {
   public:
    // Lists the windows of the axes [first, last), in row-major order.
    void Build(const AxisWindows (&axes)[kChannels], int first, int last);
    // Reorders the taps of each window that has at least `least`, so that every few of them come
    // from all over the window.
    void Scatter(int64_t least);
    Taps taps() const { return {positions_.data(), bounds_.data(), count_, widest_}; }
    int64_t size() const { return bounds_.data()[count_]; }

   private:
    Scratch<int32_t> positions_;
    Scratch<int32_t> bounds_;
    int64_t count_ = 0;
    int64_t widest_ = 0;
  };

  class Pass;

  void Prepare(const TileRef& ref, const Box& block);
  Taps TrailingTaps(const TileRef& ref);
  void PrepareAcross(const TileRef& ref);
  void PrepareAlong();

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
  bool has_across_ = false;
  AcrossArgs across_;
  bool has_along_ = false;
  AlongArgs along_;
  Scratch<int32_t> along_tables_[3];

  PartialsScratch spare_[2];
  PartialsScratch folded_;
  Scratch<> widened_;
  PartialsScratch transposed_;
  PartialsScratch reduced_;
  PartialsScratch results_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_TILE_REDUCER_H_
