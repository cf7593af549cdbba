#include "server/admission/work_queues.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

namespace adaptpool::server {

SizeClass SizeClassOf(int64_t work) {
  // The kernels take 1 to 10 elements a nanosecond, and waking a thread takes 20 microseconds.
  if (work <= int64_t{1} << 15) return SizeClass::kInline;
  if (work <= int64_t{1} << 22) return SizeClass::kShort;
  return work <= int64_t{1} << 27 ? SizeClass::kMedium : SizeClass::kLong;
}

class WorkQueues::Queue {
 public:
  // The queue that this thread belongs to, if any.
  static inline thread_local Queue* current = nullptr;

  Queue(int turns, int concurrency)
      : turns_(turns), concurrency_(concurrency), free_turns_(turns) {}

  int concurrency() const { return concurrency_; }

  void Stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    task_ready_.notify_all();
    progress_.wait(lock, [this] { return threads_ == 0; });
  }

  void Push(const void* owner, Task task) {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    waiting_.push_back({owner, std::move(task)});
    GiveTurns();
  }

  void RunHere(absl::FunctionRef<void()> task) {
    std::unique_lock lock(mutex_);
    AwaitTurn(lock);
    lock.unlock();
    current = this;
    task();
    current = nullptr;
    lock.lock();
    EndTurn();
  }

  void Withdraw(const void* owner) {
    std::list<Entry> withdrawn;  // Destroyed outside the lock: a task may own anything.
    const std::scoped_lock lock(mutex_);
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto entry = next++;
      if (entry->task && entry->owner == owner) withdrawn.splice(withdrawn.end(), waiting_, entry);
    }
    contended_ = !waiting_.empty();
  }

  void Yield() {
    if (!contended_ || Clock::now() < turn_start + kTurnLength) return;
    std::unique_lock lock(mutex_);
    EndTurn();
    AwaitTurn(lock);
  }

  // Other threads join in only on turns that nobody wants, and leave once somebody does.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
    const int64_t run = std::max<int64_t>(count / (kRunsPerThread * turns_), 1);
    // Shared, since a thread may get to it only after the loop has ended.
    const auto loop = std::make_shared<Loop>(task, count, run);
    const Task join_in = [this, loop] {
      while (!contended_ && RunNext(*loop)) continue;
    };
    do {
      const std::scoped_lock lock(mutex_);
      const int64_t spare_runs = (count - loop->next - 1) / run;
      waiting_.insert(waiting_.end(), std::clamp<int64_t>(spare_runs, 0, free_turns_),
                      {.task = join_in});
      GiveTurns();
    } while (RunNext(*loop));

    std::unique_lock lock(mutex_);
    if (loop->done == count) return;
    EndTurn();  // Those that have yielded in the middle of a run need it.
    progress_.wait(lock, [&] { return loop->done == count; });
    AwaitTurn(lock);
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Long beside the refilling of a cache, and short beside a client's patience.
  static constexpr std::chrono::milliseconds kTurnLength{10};
  // A loop is cut into runs of neighbouring tasks: enough of them for the threads to end together.
  static constexpr int64_t kRunsPerThread = 16;

  // A task that has not started, or else a thread that has yielded.
  struct Entry {
    const void* owner = nullptr;
    Task task;
    std::function<void()> resume;
  };

  struct Loop {
    absl::FunctionRef<void(int64_t)> task;
    int64_t count;
    int64_t run;
    std::atomic<int64_t> next = 0;
    int64_t done = 0;  // Needs `mutex_`.
  };

  // False if no run was left.
  bool RunNext(Loop& loop) {
    const int64_t begin = loop.next.fetch_add(loop.run);
    const int64_t end = std::min(begin + loop.run, loop.count);
    if (begin >= end) return false;
    for (int64_t i = begin; i < end; ++i) {
      Yield();
      loop.task(i);
    }
    const std::scoped_lock lock(mutex_);
    loop.done += end - begin;
    if (loop.done == loop.count) progress_.notify_all();
    return true;
  }

  void Work() {
    pthread_setname_np(pthread_self(), "adaptpool-pool");
    current = this;
    std::unique_lock lock(mutex_);
    // Threads that were started because others had yielded end when the work does.
    while (!starting_.empty() || (!stopping_ && idle_threads_ <= turns_)) {
      if (starting_.empty()) {
        task_ready_.wait(lock);
        continue;
      }
      Task task = std::move(starting_.front().task);
      starting_.pop_front();
      --idle_threads_;
      lock.unlock();
      turn_start = Clock::now();
      std::exchange(task, nullptr)();
      lock.lock();
      ++idle_threads_;
      EndTurn();
    }
    --idle_threads_;
    if (--threads_ == 0) progress_.notify_all();
  }

  // The rest need `mutex_`.

  void EndTurn() {
    ++free_turns_;
    GiveTurns();
  }

  void AwaitTurn(std::unique_lock<std::mutex>& lock) {
    std::condition_variable given;
    bool has_turn = false;
    waiting_.push_back({.resume = [&] {
      has_turn = true;
      given.notify_one();
    }});
    GiveTurns();
    given.wait(lock, [&] { return has_turn; });
    turn_start = Clock::now();
  }

  void GiveTurns() {
    for (auto next = waiting_.begin(); next != waiting_.end() && free_turns_ > 0;) {
      const auto entry = next++;
      if (entry->task && stopping_) continue;
      --free_turns_;
      if (entry->task) {
        starting_.splice(starting_.end(), waiting_, entry);
        FindThread();
      } else {
        entry->resume();
        waiting_.erase(entry);
      }
    }
    contended_ = !waiting_.empty();
  }

  void FindThread() {
    if (std::ssize(starting_) <= idle_threads_) return task_ready_.notify_one();
    std::thread([this] { Work(); }).detach();
    ++threads_;
    ++idle_threads_;
  }

  static inline thread_local Clock::time_point turn_start;

  const int turns_;
  const int concurrency_;
  std::atomic<bool> contended_ = false;

  std::mutex mutex_;
  std::condition_variable task_ready_;
  std::condition_variable progress_;  // A loop has ended, or the last thread has.
  std::list<Entry> waiting_;          // For a turn.
  std::list<Entry> starting_;         // They have a turn, and wait for a thread.
  int free_turns_;
  int threads_ = 0;
  int idle_threads_ = 0;
  bool stopping_ = false;
};

WorkQueues::WorkQueues(int threads)
    : queues_{std::make_unique<Queue>(threads, 1), std::make_unique<Queue>(threads, threads),
              std::make_unique<Queue>(threads, threads)} {}

WorkQueues::~WorkQueues() {
  // A running task may submit to any queue, so all of them stop before one is destroyed.
  for (const auto& queue : queues_) queue->Stop();
}

void WorkQueues::Submit(SizeClass size_class, const void* owner, Task task) {
  if (size_class == SizeClass::kInline) return task();
  queues_[static_cast<size_t>(size_class) - 1]->Push(owner, std::move(task));
}

void WorkQueues::RunHere(SizeClass size_class, absl::FunctionRef<void()> task) {
  if (size_class == SizeClass::kInline) return task();
  queues_[static_cast<size_t>(size_class) - 1]->RunHere(task);
}

void WorkQueues::Withdraw(const void* owner) {
  for (const auto& queue : queues_) queue->Withdraw(owner);
}

int WorkQueues::concurrency() const {
  return Queue::current != nullptr ? Queue::current->concurrency() : 1;
}

void WorkQueues::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (concurrency() > 1) return Queue::current->ParallelFor(count, task);
  for (int64_t i = 0; i < count; ++i) {
    Yield();
    task(i);
  }
}

void WorkQueues::Yield() {
  if (Queue::current != nullptr) Queue::current->Yield();
}

}  // namespace adaptpool::server
