#ifndef ADAPTPOOL_CORE_CPU_TILE_RUNNER_H_
#define ADAPTPOOL_CORE_CPU_TILE_RUNNER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "adaptpool/pool.h"
#include "core/cpu/prepared_plans.h"
#include "core/cpu/tiles/scheduler.h"

namespace adaptpool::internal {

// One run of some plans, over the parts of their input that it is shown: all of it, or a block at a
// time for a stream.
class TileRunner {
 public:
  // The arguments have been checked, and outlive the runner. `mask` is for plans that have none.
  TileRunner(const PreparedPlans& plans, std::span<const OutputBuffers> outputs,
             const RunOptions& options, std::span<const std::byte> mask = {})
      : plans_(plans), outputs_(outputs), mask_(mask), scheduler_(options, plans.work()) {}

  // Shows the input's bytes from `first_byte` on. Nothing may be queued.
  void SetInput(std::span<const std::byte> bytes, int64_t first_byte);

  // Fails only if cancelled or out of memory, and from then on.
  absl::Status Run(std::span<const Task> tasks);

  // Queues whole items of a plan.
  void AddItems(size_t plan, Range items);
  // Queues the block that starts at `element`. The plan's earlier blocks have been flushed.
  void AddBlock(size_t plan, int64_t element);
  // Queues the windows of a mode or median that end in these slices of an item.
  void AddSlices(size_t plan, int64_t item, Range slices);
  // Runs what is queued.
  absl::Status Flush();

 private:
  // A plan, a group, an item and a tile's first bin.
  using PartialKey = std::array<int64_t, 3 + kAxes>;

  bool Queue(const Task& task);
  // Writes the outputs that no tile has: empty spans and bins of regions, and items of length 0.
  void FillGaps(const PlanState& plan, OutputBuffers outputs);
  // Whether both are a min or a max of what may be the same windows.
  bool ShareEnvelope(const Task& a, const Task& b) const;
  // Runs a task and those after it that share its envelope, unless it is one of those itself.
  void RunFrom(std::span<const Task> tasks, size_t first) const;
  void RunTask(const Task& task, Envelope* envelope) const;
  void RunTaskOnAllThreads(const Task& task);

  const PreparedPlans& plans_;
  std::span<const OutputBuffers> outputs_;
  std::span<const std::byte> mask_;
  Scheduler scheduler_;
  InputView input_;
  bool has_run_ = false;
  std::vector<Task> queue_;
  std::map<PartialKey, PartialResults> partials_;
  std::vector<PartialKey> completed_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILE_RUNNER_H_
