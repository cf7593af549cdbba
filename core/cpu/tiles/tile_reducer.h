#ifndef ADAPTPOOL_CORE_CPU_TILES_TILE_REDUCER_H_
#define ADAPTPOOL_CORE_CPU_TILES_TILE_REDUCER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/cpu/tiles/kernel_choice.h"
#include "core/cpu/tiles/prefetch_schedule.h"
#include "core/cpu/tiles/scratch.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/tile_tables.h"

namespace adaptpool::internal {

// Some rows of a tile's results, packed, and still as lanes.
struct ResultRows {
  Range rows;
  const std::byte* values = nullptr;
  const std::byte* indices = nullptr;
  // Added to an index, it gives the position in the whole plane.
  int64_t index_base = 0;
  PrefetchCursor* ahead = nullptr;  // Null if no input is being read.
};

// Reduces the part of a tile's windows that lies in one block. It runs the job's two passes on a
// few rows at a time, so that everything between the input and the results stays in cache. One
// thread's scratch memory lives here.
class TileReducer {
 public:
  using Sink = absl::FunctionRef<void(const ResultRows&)>;
  // Tells where the sink will write some rows, if that is not in cache.
  using Places = absl::FunctionRef<std::span<const Stretch>(Range rows)>;

  // `next` is what the thread will most likely read after this.
  void Reduce(const TileRef& ref, const Box& block, const InputView& input, const Extent& next,
              Places places, Sink sink);

 private:
  class Pass;

  const KernelChoice& ChoiceFor(const TileRef& ref, const Kernels& kernels);

  TileTables tables_;
  // It was made for these kernels and rows.
  KernelChoice choice_;
  const Kernels* choice_kernels_ = nullptr;
  int64_t choice_rows_ = 0;

  PrefetchSchedule prefetch_;
  PartialsScratch spare_[2];
  PartialsScratch folded_;
  PartialsScratch results_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_TILE_REDUCER_H_
