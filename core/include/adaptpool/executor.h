#ifndef ADAPTPOOL_EXECUTOR_H_
#define ADAPTPOOL_EXECUTOR_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"

namespace adaptpool {

// The threads that a job runs on. Results never depend on the executor. Several threads may use one
// executor at once.
class Executor {
 public:
  virtual ~Executor() = default;

  // The most threads that work on one call of ParallelFor, the caller included.
  virtual int concurrency() const = 0;

  // Calls `task(i)` once for each i in [0, count), and returns when all calls have. Neighbouring
  // tasks share data, so they are best run in order on one thread.
  virtual void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) = 0;

  // A job of fewer elements stays on the calling thread, since waking another takes longer.
  virtual int64_t least_work() const { return 1 << 17; }

  // Called between tiles and between blocks, on whichever thread runs them. It may wait, to let
  // other jobs have the CPU.
  virtual void Yield() {}
};

// For writing ParallelFor on a host's own threads. Each of the `threads` calls it with the same
// `next`, which starts at 0. It returns once every task has been taken.
void TakeTasks(std::atomic<int64_t>& next, int64_t count, int threads,
               absl::FunctionRef<void(int64_t)> task);

// `threads` counts the caller. The child of a fork must not use or destroy a pool that it inherits,
// but may make its own.
std::unique_ptr<Executor> MakeThreadPool(int threads);

// The CPUs that this process may use: the lesser of its affinity mask and its cgroup's quota.
int DefaultThreadCount();

}  // namespace adaptpool

#endif  // ADAPTPOOL_EXECUTOR_H_
