#ifndef ADAPTPOOL_CORE_CPU_PREPARED_PLANS_H_
#define ADAPTPOOL_CORE_CPU_PREPARED_PLANS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "core/cpu/passes/partial_results.h"
#include "core/cpu/passes/selector.h"
#include "core/cpu/tiles/tiling.h"
#include "core/system/free_list.h"

namespace adaptpool::internal {

// The tables that one thread has made for a plan's tiles.
struct Workspace {
  TileReducer reducer;
  std::unique_ptr<Selector> selector;  // In its place, for a mode or median.
  TileWriter writer;
  // The first is for a tile of several blocks, and the rest for threads that share those.
  std::vector<PartialResults> partials;
};

struct PreparedPlan : CpuPlan {
  using CpuPlan::CpuPlan;

  mutable FreeList<Workspace> workspaces;
};

struct Task {
  size_t plan = 0;
  int64_t group = 0;
  Tile tile;
  Box blocks;                         // Those of the tile's that are to be read now.
  PartialResults* partial = nullptr;  // Set if that is not all of them.
  int64_t first_element = 0;          // Tasks that run in this order find their input in cache.
};

// Bounds a list of tasks at about 2 MiB, which is the tiles of about 2 GiB of input.
inline constexpr size_t kMaxTasks = 1 << 13;

// Plans of one input, each with its kernels and its tables.
class PreparedPlans {
 public:
  // That there are some, and that they share an input.
  static absl::Status Check(std::span<const Plan> plans);

  explicit PreparedPlans(std::span<const Plan> plans);

  absl::Status CheckOutputs(std::span<const OutputBuffers> outputs) const;

  std::span<const Plan> plans() const { return plans_; }
  size_t size() const { return plans_.size(); }
  const PreparedPlan& operator[](size_t plan) const { return *prepared_[plan]; }
  int64_t work() const { return work_; }
  // No more tasks may be under way at once, for the memory that they take.
  int64_t most_at_once() const { return most_at_once_; }

  Task TaskFor(size_t plan, int64_t group_index, const CpuGroup& group, const Tile& tile) const;

  // Visits the tasks of whole items of a plan, while `visit` returns true. Returns whether it did.
  bool ForEachTask(size_t plan, Range items, absl::FunctionRef<bool(const Task&)> visit) const;

 private:
  std::vector<Plan> plans_;
  std::vector<std::unique_ptr<const PreparedPlan>> prepared_;
  int64_t work_;
  int64_t most_at_once_ = kMaxTasks;
};

void SortByInput(std::vector<Task>& tasks);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PREPARED_PLANS_H_
