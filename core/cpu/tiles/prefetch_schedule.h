// Decides what the kernels' PrefetchCursor fetches, and how fast.

#ifndef ADAPTPOOL_CORE_CPU_TILES_PREFETCH_SCHEDULE_H_
#define ADAPTPOOL_CORE_CPU_TILES_PREFETCH_SCHEDULE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/cpu/kernels/prefetch_cursor.h"
#include "core/cpu/tiles/tile_ref.h"
#include "core/plan/layout.h"

namespace adaptpool::internal {

// Covers the latency of memory, and the time that the storing of a batch takes.
inline constexpr int64_t kLeadBytes = 16384;

// Spreads the fetching of upcoming input evenly over the work on a tile. It needs no model of the
// kernels: it takes each batch to advance the cursor as often, per byte, as the last one did.
// Nothing here can change a result.
class PrefetchSchedule {
 public:
  // The tile reads `own`, and this thread will most likely go on to `next`. When `own` is one run
  // of memory, the cursor stays `lead` bytes ahead of an even sweep through it.
  void BeginTile(const TileRef& ref, const Extent& own, const Extent& next, const InputView& input,
                 int64_t lead);
  // Its `outputs` are fetched first, and then its share of the upcoming input.
  void BeginBatch(Range rows, std::span<const Stretch> outputs);

  PrefetchCursor* cursor() { return &cursor_; }

 private:
  // Learns from the batch that has just ended.
  void CountAdvances();

  // The upcoming input. There is none if it is not worth fetching.
  std::vector<Stretch> runs_;
  // In bytes.
  float fetched_per_row_ = 0;
  float read_per_row_ = 0;

  std::vector<Stretch> course_;  // Of the batch.
  PrefetchCursor cursor_;
  float work_ = 0;  // The bytes that the batch reads and writes.
  float work_per_advance_ = kCacheLine;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_PREFETCH_SCHEDULE_H_
