#ifndef ADAPTPOOL_EXECUTOR_H_
#define ADAPTPOOL_EXECUTOR_H_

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

  // Called between tiles and between blocks, on whichever thread runs them. It may wait, to let
  // other jobs have the CPU.
  virtual void Yield() {}
};

// An executor on oneTBB. `threads` counts the caller; it gets at least 1, and at most one for each
// CPU.
std::unique_ptr<Executor> MakeThreadPool(int threads);

// The CPUs that this process may use: the lesser of its affinity mask and its cgroup's quota.
int DefaultThreadCount();

}  // namespace adaptpool

#endif  // ADAPTPOOL_EXECUTOR_H_
