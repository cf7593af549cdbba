// The memory that a stream holds. It follows from the geometry, so a client gets the same figure as
// a server on any CPU.

#ifndef ADAPTPOOL_CORE_PLAN_WORKING_MEMORY_H_
#define ADAPTPOOL_CORE_PLAN_WORKING_MEMORY_H_

#include <cstdint>
#include <span>

#include "adaptpool/plan.h"
#include "core/plan/plan_state.h"

namespace adaptpool::internal {

// The engine keeps within these. The first is the most items that a stream holds back to reduce
// side by side. The last two are for a tile of sliding windows.
inline constexpr int64_t kMostItemsTogether = 16;
inline constexpr int64_t kTileChannels = 1 << 12;
inline constexpr int64_t kMostSlidChannels = 128;
inline constexpr double kLeastSlidOverlap = 3;

// A tile may need more scratch than a thread's few MiB, to copy a window or to slide it. Only so
// many `tiles` are then under way at once, and together they take these `bytes`.
struct LargeScratch {
  int64_t tiles = INT64_MAX;
  int64_t bytes = 0;
};
LargeScratch LargeScratchOf(const PlanState& plan);

// The input that a stream waits for. That is a block, unless it pays to copy small items together:
// `items` of them, or, if each takes much work, enough to give the threads and each tile more at a
// time.
int64_t AwaitedBytes(const PlanState& plan, int64_t items);

// The most input that a stream over `plans` holds.
int64_t StagingBytes(std::span<const Plan> plans);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_WORKING_MEMORY_H_
