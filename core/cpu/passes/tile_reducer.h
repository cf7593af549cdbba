#ifndef ADAPTPOOL_CORE_CPU_PASSES_TILE_REDUCER_H_
#define ADAPTPOOL_CORE_CPU_PASSES_TILE_REDUCER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/cpu/passes/first_pass.h"
#include "core/cpu/passes/result_rows.h"
#include "core/cpu/passes/slider.h"
#include "core/cpu/tiles/kernel_choice.h"
#include "core/cpu/tiles/scratch.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/tile_tables.h"

namespace adaptpool::internal {

// Reduces the part of a tile's windows that lies in one block. It runs the two passes on a
// few rows at a time, so that everything between the input and the results stays in cache. It
// serves one plan, and keeps its last tile's tables.
class TileReducer {
 public:
  // If it can, it writes `outputs` itself, and gives `sink` nothing. They may be null.
  void Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink,
              std::byte* outputs = nullptr);

  // The kernels that Reduce takes.
  std::string Describe(const TileRef& ref, const Box& block);

 private:
  // Returns the kernels to start with.
  const Kernels& Prepare(const TileRef& ref, const Box& block);
  // Returns the first row that it has not done. Ranked kernels stop at the first batch with a NaN.
  int64_t ReduceFrom(int64_t first_row, const TileRef& ref, const Kernels& kernels,
                     const InputView& input, Sink sink, std::byte* outputs);

  Slider slider_;
  TileTables tables_;
  // It was made for these kernels and rows.
  KernelChoice choice_;
  const Kernels* choice_kernels_ = nullptr;
  int64_t choice_rows_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_TILE_REDUCER_H_
