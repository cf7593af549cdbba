#ifndef ADAPTPOOL_SERVER_SCHEDULER_H_
#define ADAPTPOOL_SERVER_SCHEDULER_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "adaptpool/executor.h"

namespace adaptpool::server {

// A class of tasks of like length. Each has its own queue and threads, so a task only ever waits
// behind its like, and the kernel shares the CPUs between the lanes.
enum class Lane : uint8_t {
  kInline,  // Microseconds: less than handing it to another thread would take.
  kShort,   // A few milliseconds at most, on one thread.
  kMedium,
  kLong,
};

// The lane for a task that reads and writes `work` elements.
Lane LaneFor(int64_t work);

// Runs tasks off gRPC's threads. The queues need no bound of their own, since an admitted call has
// one task at a time. Safe across threads.
class Scheduler {
 public:
  // The executor is the lane's own, or null if the task is to stay on its thread.
  using Task = std::function<void(Executor*)>;
  using ExecutorFactory = std::function<std::unique_ptr<Executor>(int threads)>;

  // A lane runs up to `threads` tasks at once. Threads start when they are first needed.
  Scheduler(int threads, const ExecutorFactory& make_executor);

  // Waits for the running tasks, and drops the queued ones.
  ~Scheduler();

  // Queues `task`, first come first served, or for kInline runs it before returning.
  void Submit(Lane lane, const void* owner, Task task);

  // Destroys the tasks of `owner` that have not started.
  void Withdraw(const void* owner);

 private:
  class Queue;

  std::array<std::unique_ptr<Queue>, 3> queues_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SCHEDULER_H_
