// Chooses how a tile's rows go through the kernels. Nothing here can change a result.

#ifndef ADAPTPOOL_CORE_CPU_TILES_KERNEL_CHOICE_H_
#define ADAPTPOOL_CORE_CPU_TILES_KERNEL_CHOICE_H_

#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/cpu/tiles/tile_tables.h"

namespace adaptpool::internal {

// The kernel of the second pass. From kRuns on they can read the input in place, and from kLookup
// on they are the choices for Passes::kNarrowWindows.
enum class Method : uint8_t { kNone, kFold, kRuns, kLookup, kPixels, kAlong, kAcross };

struct Recipe {
  // It holds for every tile with the same tables and as many rows.
  static Recipe For(const TileRef& ref, const Kernels& kernels, TileTables& tables);

  Method method = Method::kNone;
  // Whether the first pass leaves compact lanes, for kLookup or kAcross.
  bool compacts = false;
  int64_t lookup_vectors = 0;
  // With kAcross, a last batch of so few rows goes to `along`.
  int64_t most_along_rows = 0;
  int64_t batch_rows = 0;
  int64_t lead = 0;  // See Pacer::BeginTile.
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_KERNEL_CHOICE_H_
