#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_WORKER_POOL_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_WORKER_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "adaptpool/executor.h"

namespace adaptpool::python {

// One thread's part in a loop that `threads` share. It returns once every task has been taken.
void TakeTasks(std::atomic<int64_t>& next, int64_t count, int threads,
               absl::FunctionRef<void(int64_t)> task);

// An executor for a process that belongs to someone else. oneTBB cannot be used again after a fork,
// and throws, on any of its threads, if it cannot start another. This one has no global state, and
// makes do with the threads that it gets. It starts them on first use.
class WorkerPool final : public Executor {
 public:
  explicit WorkerPool(int threads) : threads_(threads) {}

  int concurrency() const override { return threads_; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override;

 private:
  struct Loop;

  void Offer(Loop& loop);
  void Serve(const std::stop_token& stop);
  void RunTasks(Loop& loop);

  const int threads_;
  std::mutex mutex_;  // Guards the two vectors, and changes to `Loop::helpers`.
  std::condition_variable_any offered_;
  std::condition_variable helper_left_;
  std::vector<Loop*> loops_;  // Those that may have tasks left.
  std::atomic<bool> has_loops_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_WORKER_POOL_H_
