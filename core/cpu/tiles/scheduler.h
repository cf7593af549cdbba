#ifndef ADAPTPOOL_CORE_CPU_TILES_SCHEDULER_H_
#define ADAPTPOOL_CORE_CPU_TILES_SCHEDULER_H_

#include <atomic>
#include <cstdint>
#include <new>

#include "absl/status/status.h"
#include "adaptpool/pool.h"
#include "core/base/out_of_memory.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {

// Runs one job's tiles on its threads, until it is cancelled or runs out of memory.
class Scheduler {
 public:
  // `work` is in elements.
  Scheduler(const RunOptions& options, int64_t work)
      : executor_(options.executor != nullptr && work >= options.executor->least_work()
                      ? options.executor
                      : nullptr),
        cancellation_(options.cancellation) {}

  int threads() const { return executor_ != nullptr ? executor_->concurrency() : 1; }

  // Lets the executor yield, and then tells whether the job must end.
  bool Stopped() const {
    if (executor_ != nullptr) executor_->Yield();
    return !status().ok();
  }

  // Once it is not OK, it stays so.
  absl::Status status() const {
    if (out_of_memory_.load(std::memory_order_relaxed)) return kOutOfMemory;
    return cancellation_ != nullptr ? cancellation_->status() : absl::OkStatus();
  }

  // Calls `task(i)` for each i in [0, count), until Stopped.
  template <class Task>
  void ForEachIndex(int64_t count, Task task) {
    // An executor need not pass an exception from one thread to another.
    const auto guarded = [&](int64_t i) {
      if (Stopped()) return;
      const FloatEnvironment environment;
      try {
        task(i);
      } catch (const std::bad_alloc&) {
        out_of_memory_ = true;
      }
    };
    if (count > 1 && executor_ != nullptr) return executor_->ParallelFor(count, guarded);
    for (int64_t i = 0; i < count; ++i) guarded(i);
  }

 private:
  Executor* executor_;
  const CancellationToken* cancellation_;
  std::atomic<bool> out_of_memory_ = false;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_SCHEDULER_H_
