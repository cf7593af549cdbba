#ifndef ADAPTPOOL_CORE_CPU_PASSES_SECOND_PASS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_SECOND_PASS_H_

#include <cstdint>

#include "core/cpu/passes/first_pass.h"
#include "core/cpu/tiles/kernel_choice.h"

namespace adaptpool::internal {

// Reduces the trailing axes within each row. Each kernel asks the first pass for the rows in the
// form that it reads best.
struct SecondPass {
  // Returns the distance between the rows of `out`.
  int64_t Reduce(Range rows, Partials out) const;

  void ReduceRows(Range rows, Partials out) const;
  void ReduceWide(Range rows, Partials out) const;
  void Permute(Range rows, Partials out) const;
  void Gather(Range rows, Partials out) const;
  void ReduceTransposed(Range rows, Partials out) const;

  SourceRows InScratch(Range rows, int64_t capacity, int64_t reach = 0) const;

  const TileRef& ref;
  TileTables& tables;
  const Kernels& kernels;
  const KernelChoice& choice;
  FirstPass& first;
  int64_t result_bytes = ref.row_results() * kernels.lane_bytes;  // Of a row.
  // Set if the first pass has made the batch already, from `first_row` on.
  const SourceRows* made = nullptr;
  int64_t first_row = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_SECOND_PASS_H_
