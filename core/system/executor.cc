#include "adaptpool/executor.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>

#include "adaptpool/cgroup.h"

namespace adaptpool {
namespace {

class TbbExecutor final : public Executor {
 public:
  explicit TbbExecutor(int threads) : threads_(threads), arena_(threads) {}

  int concurrency() const override { return threads_; }

  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    if (threads_ == 1) {
      for (int64_t i = 0; i < count; ++i) task(i);
      return;
    }
    const auto run = [&](const tbb::blocked_range<int64_t>& range) {
      for (int64_t i = range.begin(); i < range.end(); ++i) task(i);
    };
    // Isolated, so that a caller never takes up another's job while its own is all but done.
    arena_.execute([&] {
      tbb::this_task_arena::isolate(
          [&] { tbb::parallel_for(tbb::blocked_range<int64_t>(0, count), run); });
    });
  }

 private:
  int threads_;
  tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<Executor> MakeThreadPool(int threads) {
  // More would take a setting that binds every other user of oneTBB in the process.
  return std::make_unique<TbbExecutor>(std::clamp(threads, 1, tbb::info::default_concurrency()));
}

int DefaultThreadCount() {
  const double cpus = tbb::info::default_concurrency();
  return static_cast<int>(std::clamp(std::ceil(ReadCgroupLimits().cpus.value_or(cpus)), 1.0, cpus));
}

}  // namespace adaptpool
