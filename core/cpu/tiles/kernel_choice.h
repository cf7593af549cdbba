// Chooses how a tile's rows go through the kernels. Nothing here can change a result.

#ifndef ADAPTPOOL_CORE_CPU_TILES_KERNEL_CHOICE_H_
#define ADAPTPOOL_CORE_CPU_TILES_KERNEL_CHOICE_H_

#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/tile_tables.h"

namespace adaptpool::internal {

// The kernel of the second pass. From kPermute on they are the choices for Passes::kNarrowWindows.
enum class SecondKernel : uint8_t { kNone, kHalving, kRows, kWide, kPermute, kGather, kTransposed };

struct KernelChoice {
  // It holds for every tile with the same tables and as many rows.
  static KernelChoice For(const TileRef& ref, const Kernels& kernels, TileTables& tables);

  SecondKernel kernel = SecondKernel::kNone;
  // Whether the first pass leaves compact lanes, for kTransposed.
  bool compacts = false;
  int64_t permute_vectors = 0;
  // With kTransposed, a last batch of so few rows goes to `gather`.
  int64_t most_gathered_rows = 0;
  int64_t batch_rows = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_KERNEL_CHOICE_H_
