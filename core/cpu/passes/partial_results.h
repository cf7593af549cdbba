#ifndef ADAPTPOOL_CORE_CPU_PASSES_PARTIAL_RESULTS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_PARTIAL_RESULTS_H_

#include <cstdint>

#include "core/cpu/passes/overflowed_sums.h"
#include "core/cpu/passes/tile_reducer.h"
#include "core/cpu/passes/tile_writer.h"
#include "core/cpu/tiles/scratch.h"

namespace adaptpool::internal {

// The results so far of a tile whose windows cross blocks. Its indices are int64 positions in the
// whole plane.
class PartialResults {
 public:
  // Takes in one more block. `first` starts afresh.
  void AddBlock(const TileRef& ref, const Box& block, const InputView& input, bool first,
                TileReducer& reducer);

  // Takes in results that hold just the next block, exactly as AddBlock would have.
  void Add(const TileRef& ref, const Box& block, const InputView& input,
           const PartialResults& next);

  // Once it has taken in every block.
  void Write(const TileRef& ref, OutputBuffers outputs, TileWriter& writer) const;

 private:
  // Takes in the next block's results from `offset` on. Their indices are int64.
  void Merge(const CpuPlan& plan, int64_t offset, int64_t count, const ResultRows& next);
  ResultRows AllRows(const TileRef& ref) const;
  void RedoOverflows(const TileRef& ref, const Box& block, const InputView& input, bool overflowed);

  Scratch<> values_;
  Scratch<> indices_;  // For avg and sum, the rounding errors.
  // The counts and the extra sums, as far as the plan has them, and their rounding errors.
  Scratch<> tallies_[2];
  Scratch<> tally_errors_[2];
  OverflowedSums overflowed_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_PARTIAL_RESULTS_H_
