#include "threads.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include "arrays.h"
#include "errors.h"
#include "gil.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

// A few microseconds. Handing the GIL to another thread and waiting for it would take longer.
constexpr int64_t kWorkUnderGil = 1 << 15;
// More work than this is done on another thread, while the caller's watches for signals. It takes
// from half a millisecond, beside which starting a thread is little, to about a second.
constexpr int64_t kWatchedWork = 1 << 28;
constexpr std::chrono::milliseconds kSignalInterval(20);

// PyTorch's idle threads spin, so a second set would have to share the cores with them. Every
// OpenMP runtime on Linux has GOMP_parallel.
class OpenMpExecutor final : public Executor {
 public:
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);

  OpenMpExecutor(Parallel parallel, int threads) : parallel_(parallel), threads_(threads) {}

  int concurrency() const override { return threads_; }
  // They need no waking.
  int64_t least_work() const override { return 110'000; }

  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    std::atomic<int64_t> next = 0;
    auto run = [&] { TakeTasks(next, count, threads_, task); };
    parallel_([](void* body) { (*static_cast<decltype(run)*>(body))(); }, &run, threads_, 0);
  }

 private:
  Parallel parallel_;
  int threads_;
};

absl::Status RunOnPyTorchs(absl::FunctionRef<absl::Status(const RunOptions&)> job) {
  const PyTorch& torch = *PyTorch::Get();
  // A PyTorch without OpenMP has none.
  static const auto address = nb::cast<uintptr_t>(torch.tensors.attr("GOMP_PARALLEL"));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  OpenMpExecutor team(reinterpret_cast<OpenMpExecutor::Parallel>(address),
                      nb::cast<int>(torch.get_num_threads()));
  const std::shared_ptr<Executor> own = SharedExecutor();
  return WithoutGil([&] {
    return job({team.concurrency() == 1 ? nullptr : address != 0 ? &team : own.get()});
  });
}

CancellationToken::Clock::time_point DeadlineAfter(std::optional<double> seconds) {
  using Clock = CancellationToken::Clock;
  if (!seconds) return Clock::time_point::max();
  const std::chrono::duration<double> span(std::max(0.0, *seconds));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
}

// Never destroyed: daemon threads may pool while the process exits, and the child of a fork must
// not touch the pool that it inherits, whose threads are gone.
std::shared_ptr<Executor>& CurrentExecutor() {
  static std::shared_ptr<Executor>* current = nullptr;
  if (current == nullptr) {
    current = new std::shared_ptr<Executor>(MakeThreadPool(DefaultThreadCount()));
    pthread_atfork(nullptr, nullptr,
                   [] { current = new std::shared_ptr<Executor>(MakeThreadPool(1)); });
  }
  return *current;
}

}  // namespace

std::shared_ptr<Executor> SharedExecutor() { return CurrentExecutor(); }

void SetThreadCount(int threads) { CurrentExecutor() = MakeThreadPool(threads); }

void RunOnThreads(int64_t work, bool on_pytorchs, std::optional<double> timeout,
                  absl::FunctionRef<absl::Status(const RunOptions&)> job) {
  CancellationToken cancellation(DeadlineAfter(timeout));
  if (work < kWorkUnderGil) return RaiseIfError(job({nullptr, &cancellation}));
  if (on_pytorchs) return RaiseIfError(RunOnPyTorchs(job));
  const std::shared_ptr<Executor> executor = SharedExecutor();
  const auto run = [&] { return job({executor.get(), &cancellation}); };
  if (work < kWatchedWork) return RaiseIfError(WithoutGil(run));
  // If no thread can be started the task is deferred, and `get` runs it on this one.
  std::future<absl::Status> done = std::async(run);
  while (WithoutGil([&] { return done.wait_for(kSignalInterval); }) ==
         std::future_status::timeout) {
    if (PyErr_CheckSignals() != 0) {
      cancellation.Cancel();
      WithoutGil([&] { done.wait(); });
      throw nb::python_error();
    }
  }
  RaiseIfError(WithoutGil([&] { return done.get(); }));
}

}  // namespace adaptpool::python
