#ifndef ADAPTPOOL_CORE_CPU_PASSES_TILE_WRITER_H_
#define ADAPTPOOL_CORE_CPU_PASSES_TILE_WRITER_H_

#include <cstddef>
#include <cstdint>

#include "adaptpool/pool.h"
#include "core/cpu/passes/mean_divisors.h"
#include "core/cpu/passes/tile_reducer.h"
#include "core/cpu/tiles/scratch.h"

namespace adaptpool::internal {

// Puts a tile's results in their places in the output. It serves one plan, and keeps its last
// tile's tables.
//
//   writer.Begin(ref, outputs);
//   writer.Write(...);  // Each row once.
//   writer.End();
class TileWriter {
 public:
  // `ref` must outlive the call of End.
  void Begin(const TileRef& ref, OutputBuffers outputs);
  // `store_indices` reads the type that `results.indices` has.
  void Write(const ResultRows& results, StoreIndicesFn store_indices, int64_t index_bytes);
  // Where finished values can be made in place, or null. They must still be given to Write.
  std::byte* ContiguousValues() const {
    return ref_->rows() <= contiguous_rows_ ? target_.values + first_offset_ * value_bytes_
                                            : nullptr;
  }
  // The same, for values that are not given to Write. Those that it would stream must be.
  std::byte* PackedValues() const { return streams_ ? nullptr : ContiguousValues(); }
  // These two are for means and sums, once every row is written.
  bool WroteOnlyFinite() const;
  void Replace(int64_t result, double value);
  void End();

 private:
  void Prepare();
  // Stores the counts of `some` results from `to` on, and empties the windows that have too few.
  template <typename Lane>
  void WriteCounts(const ResultRows& results, Range some, int64_t to) const;
  int64_t OffsetOfRow(int64_t row) const;
  // Calls `visit(run, offset)` for each run of rows that is contiguous in the target.
  template <class Visit>
  void ForEachRun(Range rows, Visit visit) const;
  Target TargetOf(std::byte* outputs, int64_t size, Range run, int64_t to) const;
  void Expand(int axis, int64_t element_bytes, const std::byte* from, std::byte* to) const;

  const TileRef* ref_ = nullptr;
  OutputBuffers outputs_;
  // Where rows go: the outputs, or a dense copy of the tile if its bins must be expanded.
  Partials target_;
  std::byte* target_counts_ = nullptr;  // Null without counts.
  Shape target_shape_;
  bool streams_ = false;  // Wherever rows are whole cache lines.
  int64_t value_bytes_ = 0;
  int64_t index_bytes_ = 0;  // Zero without indices.
  int64_t row_results_ = 0;
  // Rows are contiguous in the target, except at multiples of this.
  int64_t contiguous_rows_ = 0;
  int64_t first_offset_ = 0;  // Of the first row, in the target.

  TileKey key_;  // What the tables below describe.
  MeanDivisors divisors_;
  Scratch<Range> outputs_of_bins_[kChannels];
};

// Fills `total` bytes with copies of the first `filled`.
void Replicate(std::byte* bytes, int64_t filled, int64_t total);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_TILE_WRITER_H_
