#include "server/scheduler.h"

#include <pthread.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace adaptpool::server {

Lane LaneFor(int64_t work) {
  // The kernels take 1 to 10 elements a nanosecond, and waking a thread takes 20 microseconds.
  if (work <= int64_t{1} << 15) return Lane::kInline;
  if (work <= int64_t{1} << 22) return Lane::kShort;
  return work <= int64_t{1} << 27 ? Lane::kMedium : Lane::kLong;
}

class Scheduler::Queue {
 public:
  Queue(int threads, std::unique_ptr<Executor> executor)
      : max_threads_(threads), executor_(std::move(executor)) {}

  void Stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void Push(const void* owner, Task task) {
    {
      const std::scoped_lock lock(mutex_);
      if (stopping_) return;
      entries_.push_back({owner, std::move(task)});
      if (entries_.size() > idle_threads_ && threads_.size() < max_threads_) {
        threads_.emplace_back([this] { Work(); });
      }
    }
    changed_.notify_one();
  }

  void Withdraw(const void* owner) {
    std::list<Entry> withdrawn;  // Destroyed outside the lock: a task may own anything.
    const std::scoped_lock lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (entry->owner == owner) withdrawn.splice(withdrawn.end(), entries_, entry);
    }
  }

 private:
  struct Entry {
    const void* owner;
    Task task;
  };

  void Work() {
    pthread_setname_np(pthread_self(), "adaptpool-pool");
    while (const Task task = Pop()) task(executor_.get());
  }

  // Waits for a task. Empty once the queue stops.
  Task Pop() {
    std::unique_lock lock(mutex_);
    ++idle_threads_;
    changed_.wait(lock, [this] { return stopping_ || !entries_.empty(); });
    --idle_threads_;
    if (stopping_) return nullptr;
    Task task = std::move(entries_.front().task);
    entries_.pop_front();
    return task;
  }

  const size_t max_threads_;
  const std::unique_ptr<Executor> executor_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;
  std::vector<std::thread> threads_;
  size_t idle_threads_ = 0;
  bool stopping_ = false;
};

Scheduler::Scheduler(int threads, const ExecutorFactory& make_executor)
    // A shared executor would make a medium task wait for a long one to leave it.
    : queues_{std::make_unique<Queue>(threads, nullptr),
              std::make_unique<Queue>(threads, make_executor(threads)),
              std::make_unique<Queue>(threads, make_executor(threads))} {}

Scheduler::~Scheduler() {
  // A running task may submit to any queue, so all of them stop before one is destroyed.
  for (const auto& queue : queues_) queue->Stop();
}

void Scheduler::Submit(Lane lane, const void* owner, Task task) {
  if (lane == Lane::kInline) {
    task(nullptr);
  } else {
    queues_[static_cast<size_t>(lane) - 1]->Push(owner, std::move(task));
  }
}

void Scheduler::Withdraw(const void* owner) {
  for (const auto& queue : queues_) queue->Withdraw(owner);
}

}  // namespace adaptpool::server
