#ifndef ADAPTPOOL_CORE_CPU_PASSES_FIRST_PASS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_FIRST_PASS_H_

#include <array>
#include <cstdint>

#include "core/cpu/passes/kept_rows.h"
#include "core/cpu/tiles/scratch.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/tile_tables.h"

namespace adaptpool::internal {

// The distance to keep between rows of scratch. Those of a vector are read or written side by side,
// and at some distances would fill one or two sets of the L1 cache.
inline int64_t ScratchPitch(int64_t row_bytes) {
  return row_bytes + (row_bytes % 2048 == 0 ? kCacheLine : 0);
}

// Some rows, as a second pass reads them.
struct SourceRows {
  Source source;
  int64_t row_bytes = 0;
};

// Reduces a tile's input over the windows of its leading axes, into rows of [position][channel].
//
// A batch of rows takes about a microsecond, so what does not change is worked out beforehand.
class FirstPass {
 public:
  // `kernels` are the plan's, or its ranked ones.
  FirstPass(const TileRef& ref, const TileTables& tables, const Kernels& kernels,
            const InputView& input, ThreadScratch& memory);

  // For a tile with no second pass. The rows are packed.
  void ToResults(Range rows, Partials out);

  // The same, but makes all of the tile's outputs, if lanes as they stand can be those.
  bool TryToOutputs(std::byte* outputs);

  // For SecondKernel::kHalving, which does both.
  void ToHalvedResults(Range rows, Partials out, int64_t lane_bytes);
  bool TryToHalvedOutputs(std::byte* outputs);

  // The second pass may read `capacity` rows, and `reach` bytes more.
  SourceRows ToScratch(Range rows, int64_t capacity, int64_t reach = 0);
  SourceRows ToCompactScratch(Range rows, int64_t capacity);

  // For a plan that `keeps_rows`, these take the place of the three above. The first makes all of a
  // batch at once, as values, counts and extra sums, with room for any second pass.
  std::array<SourceRows, 3> ToKeptScratch(Range rows);
  void ToKeptResults(Range rows, Partials out, Tallies tallies);

  // Whether the second pass can read `bytes` of the input itself, from `row` on.
  bool CanSkip(int64_t row, int64_t bytes) const;
  // The input itself, of which the second pass reads `side_by_side` rows at a time.
  SourceRows Skip(int64_t row, int64_t side_by_side) const;

  const std::array<Partials, 2>& spare() const { return args_.spare; }
  ThreadScratch& memory() const { return memory_; }

 private:
  const RowArgs& ArgsFor(Range rows, int64_t columns, Partials out, int64_t out_row_bytes);
  void ReduceKept(Range rows, Partials out, Tallies tallies, int64_t row_bytes);
  // Scratch that holds `rows`, whose reader prefetches the input of those that follow.
  Source ScratchSource(Range rows, Partials scratch) const;

  const TileRef& ref_;
  const TileTables& tables_;
  const Kernels& kernels_;
  ThreadScratch& memory_;
  Source input_;
  RowArgs args_;
  int64_t scratch_columns_;
  int64_t scratch_row_bytes_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_FIRST_PASS_H_
