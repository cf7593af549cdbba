#ifndef ADAPTPOOL_CORE_CPU_TILE_RUNNER_H_
#define ADAPTPOOL_CORE_CPU_TILE_RUNNER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "core/cpu/passes/partial_results.h"
#include "core/cpu/tiles/tiling.h"

namespace adaptpool::internal {

// Runs plans over the parts of their input that it is shown: all of it for `Run`, or a block at a
// time for a stream. Tiles of all plans are queued, and then run in the order of the input, so that
// those which read the same bytes find them in cache.
class TileRunner {
 public:
  // Checks that the plans share an input and that the buffers fit them.
  static absl::Status Check(std::span<const Plan> plans, std::span<const OutputBuffers> outputs);

  // The arguments have passed Check, and outlive the runner.
  TileRunner(std::span<const Plan> plans, std::span<const OutputBuffers> outputs,
             const RunOptions& options);

  std::span<const CpuPlan> plans() const { return plans_; }

  // Shows the input's bytes from `first_byte` on. Nothing may be queued.
  void SetInput(std::span<const std::byte> bytes, int64_t first_byte);

  // Queues whole items of a plan that has groups.
  void AddItems(size_t plan, Range items);
  // Queues the block that starts at `element`. The plan's earlier blocks have been flushed.
  void AddBlock(size_t plan, int64_t element);

  // Runs what is queued. Fails only if cancelled or out of memory, and from then on.
  absl::Status Flush();

 private:
  struct Task {
    size_t plan = 0;
    int64_t group = 0;
    Tile tile;
    Box blocks;                         // Those of the tile's that are to be read now.
    PartialResults* partial = nullptr;  // Set if that is not all of them.
    int64_t first_element = 0;
  };
  // A plan, a group, an item and a tile's first bin.
  using PartialKey = std::array<int64_t, 3 + kAxes>;

  bool Queue(Task task, const CpuGroup& group);
  // Lets the executor yield, and then tells whether the job must end.
  bool Stopped() const;
  // Calls `task(i)` for each i in [0, count), on the executor if that pays, until Stopped.
  template <class Run>
  void ForEachIndex(int64_t count, Run task);
  // Writes the outputs that no tile has: empty spans and bins of regions, and items of length 0.
  void FillGaps(const PlanState& plan, OutputBuffers outputs);
  void RunTask(const Task& task) const;
  void RunTaskOnAllThreads(const Task& task);

  std::vector<CpuPlan> plans_;
  std::span<const OutputBuffers> outputs_;
  RunOptions options_;
  InputView input_;
  std::vector<Task> tasks_;
  std::map<PartialKey, PartialResults> partials_;
  std::vector<PartialKey> completed_;
  bool has_flushed_ = false;
  std::atomic<bool> out_of_memory_ = false;
  absl::Status status_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILE_RUNNER_H_
