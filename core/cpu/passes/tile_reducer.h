#ifndef ADAPTPOOL_CORE_CPU_PASSES_TILE_REDUCER_H_
#define ADAPTPOOL_CORE_CPU_PASSES_TILE_REDUCER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/cpu/passes/first_pass.h"
#include "core/cpu/tiles/kernel_choice.h"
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
  // Null unless the plan counts cells. They are floats as wide as the lanes.
  const std::byte* counts = nullptr;
  // What rounding has left out of counts that span blocks. It may be null.
  const std::byte* count_errors = nullptr;

  int64_t CountOf(int64_t result, int64_t lane_bytes) const {
    return lane_bytes == 4 ? CountOf<float>(result) : CountOf<double>(result);
  }
  template <typename Lane>
  int64_t CountOf(int64_t result) const {
    const auto at = [&](const std::byte* lanes) {
      return static_cast<int64_t>(reinterpret_cast<const Lane*>(lanes)[result]);
    };
    return at(counts) + (count_errors != nullptr ? at(count_errors) : 0);
  }
};

// Reduces the part of a tile's windows that lies in one block. It runs the two passes on a
// few rows at a time, so that everything between the input and the results stays in cache. It
// serves one plan, and keeps its last tile's tables.
class TileReducer {
 public:
  using Sink = absl::FunctionRef<void(const ResultRows&)>;

  void Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink);

  // The kernels that Reduce takes.
  std::string Describe(const TileRef& ref, const Box& block);

 private:
  // Returns the kernels to start with.
  const Kernels& Prepare(const TileRef& ref, const Box& block);
  // Returns the first row that it has not done. Ranked kernels stop at the first batch with a NaN.
  int64_t ReduceFrom(int64_t first_row, const TileRef& ref, const Kernels& kernels,
                     const InputView& input, Sink sink);

  TileTables tables_;
  // It was made for these kernels and rows.
  KernelChoice choice_;
  const Kernels* choice_kernels_ = nullptr;
  int64_t choice_rows_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_TILE_REDUCER_H_
