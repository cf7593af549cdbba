#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <stop_token>
#include <system_error>
#include <thread>
#include <vector>

#include "adaptpool/cgroup.h"
#include "adaptpool/executor.h"

namespace adaptpool {
namespace {

// About what it takes to wake a sleeping thread. Spinning for longer would take the CPU from the
// host's own threads, such as PyTorch's.
constexpr std::chrono::microseconds kSpinTime(50);

void SpinUntil(absl::FunctionRef<bool()> done) {
  const auto end = std::chrono::steady_clock::now() + kSpinTime;
  while (!done() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

// A guest in someone else's process: it has no global state, starts its threads on first use, and
// makes do with those that it gets.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads) : threads_(threads) {}

  int concurrency() const override { return threads_; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override;

 private:
  struct Loop {
    int64_t count;
    absl::FunctionRef<void(int64_t)> task;
    std::atomic<int64_t> next = 0;
    std::atomic<int> helpers = 0;
    std::exception_ptr failure;
  };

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

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  Loop loop = {.count = count, .task = task};
  Offer(loop);
  RunTasks(loop);
  SpinUntil([&] { return loop.helpers == 0; });
  std::unique_lock lock(mutex_);
  helper_left_.wait(lock, [&] { return loop.helpers == 0; });
  if (loop.failure) std::rethrow_exception(loop.failure);
}

void ThreadPool::Offer(Loop& loop) {
  const int64_t helpers = std::min<int64_t>(threads_, loop.count) - 1;
  std::unique_lock lock(mutex_);
  try {
    while (std::ssize(workers_) < helpers) {
      workers_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  loops_.push_back(&loop);
  has_loops_ = true;
  lock.unlock();
  for (int64_t i = 0; i < helpers; ++i) offered_.notify_one();
}

void ThreadPool::Serve(const std::stop_token& stop) {
  while (true) {
    SpinUntil([this] { return has_loops_.load(); });
    std::unique_lock lock(mutex_);
    if (!offered_.wait(lock, stop, [this] { return !loops_.empty(); })) return;
    Loop& loop = *loops_.front();
    ++loop.helpers;
    lock.unlock();
    RunTasks(loop);
    lock.lock();
    if (--loop.helpers == 0) helper_left_.notify_all();
  }
}

// Returns once every task has been taken, and the loop withdrawn.
void ThreadPool::RunTasks(Loop& loop) {
  std::exception_ptr failure;
  try {
    TakeTasks(loop.next, loop.count, threads_, loop.task);
  } catch (...) {
    failure = std::current_exception();
    loop.next = loop.count;
  }
  const std::scoped_lock lock(mutex_);
  if (failure) loop.failure = failure;
  std::erase(loops_, &loop);
  has_loops_ = !loops_.empty();
}

int AllowedCpus() {
  // Room for 16,384 CPUs. The call fails if the system has more than the mask holds.
  std::vector<cpu_set_t> mask(16);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  return sched_getaffinity(0, bytes, mask.data()) == 0 ? CPU_COUNT_S(bytes, mask.data()) : 1;
}

}  // namespace

void TakeTasks(std::atomic<int64_t>& next, int64_t count, int threads,
               absl::FunctionRef<void(int64_t)> task) {
  // Long runs first, for the data that neighbours share; then short ones, to finish together.
  for (int64_t begin = next; begin < count; begin = next) {
    const int64_t end = begin + std::max<int64_t>((count - begin) / threads / 2, 1);
    if (!next.compare_exchange_weak(begin, end)) continue;
    for (int64_t i = begin; i < end; ++i) task(i);
  }
}

std::unique_ptr<Executor> MakeThreadPool(int threads) {
  return std::make_unique<ThreadPool>(std::max(threads, 1));
}

int DefaultThreadCount() {
  const double cpus = AllowedCpus();
  return static_cast<int>(std::clamp(std::ceil(ReadCgroupLimits().cpus.value_or(cpus)), 1.0, cpus));
}

}  // namespace adaptpool
