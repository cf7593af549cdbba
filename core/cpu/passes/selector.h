#ifndef ADAPTPOOL_CORE_CPU_PASSES_SELECTOR_H_
#define ADAPTPOOL_CORE_CPU_PASSES_SELECTOR_H_

#include <memory>

#include "core/cpu/passes/tile_writer.h"
#include "core/cpu/tiles/scheduler.h"
#include "core/cpu/tiles/tile_ref.h"

namespace adaptpool::internal {

// Makes the modes or medians of a tile. Small windows are sorted, one to a lane, and large ones are
// taken one by one, unless they overlap widely. It serves one plan, and keeps its last
// tile's tables.
class Selector {
 public:
  static std::unique_ptr<Selector> For(const PlanState& plan);
  static const char* Describe(const CpuGroup& group);

  virtual ~Selector() = default;

  // `input` holds all that the tile's windows span, and `writer` has begun the tile. If the job
  // stops, the results mean nothing.
  virtual void Reduce(const TileRef& ref, const InputView& input, const Scheduler& scheduler,
                      TileWriter& writer) = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_SELECTOR_H_
