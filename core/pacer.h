// Decides what the kernels' Lookahead fetches, and how fast.

#ifndef ADAPTPOOL_CORE_PACER_H_
#define ADAPTPOOL_CORE_PACER_H_

#include <cstdint>

#include "core/kernels/lookahead.h"
#include "core/layout.h"
#include "core/range.h"
#include "core/tile_ref.h"

namespace adaptpool::internal {

// Spreads the fetching of upcoming input evenly over the work on a tile. It needs no model of the
// kernels: it takes each batch to advance the cursor as often, per byte, as the last one did.
// Nothing here can change a result.
class Pacer {
 public:
  // `cells` is the part of each item that the tile reads. When it is one run of memory, the kernels
  // may read `reach` bytes further than an even sweep through it would have.
  void BeginTile(const TileRef& ref, const Box& cells, const InputView& input, int64_t reach);
  void BeginBatch(Range rows);

  Lookahead* cursor() { return &cursor_; }

 private:
  // The cursor at the start of the tile, and of the batch.
  Lookahead tile_;
  Lookahead batch_;
  Lookahead cursor_;
  float bytes_per_row_ = 0;
  float batch_bytes_ = 0;
  float step_ = kCacheLine;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PACER_H_
