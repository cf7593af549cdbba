// Decides what the kernels' Lookahead fetches, and how fast.

#ifndef ADAPTPOOL_CORE_PACER_H_
#define ADAPTPOOL_CORE_PACER_H_

#include <cstdint>
#include <span>
#include <vector>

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
  // Its `outputs` are fetched first, and then its share of the upcoming input.
  void BeginBatch(Range rows, std::span<const Stretch> outputs);

  Lookahead* cursor() { return &cursor_; }

 private:
  void AdjustStep();

  // The upcoming input. There is none if it is not worth fetching.
  std::vector<Stretch> runs_;
  float bytes_per_row_ = 0;

  std::vector<Stretch> course_;  // Of the batch.
  Lookahead cursor_;
  int64_t step_ = kCacheLine;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PACER_H_
