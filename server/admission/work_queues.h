#ifndef ADAPTPOOL_SERVER_ADMISSION_WORK_QUEUES_H_
#define ADAPTPOOL_SERVER_ADMISSION_WORK_QUEUES_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "adaptpool/executor.h"

namespace adaptpool::server {

// Tasks of like length form a class. Each has its own queue and threads, so a task only ever waits
// behind its like, and the kernel shares the CPUs between the classes.
enum class SizeClass : uint8_t {
  kInline,  // Microseconds: less than handing it to another thread would take.
  kShort,   // A few milliseconds, on one thread.
  kMedium,
  kLong,
};

// The class for a task that reads and writes `work` elements.
SizeClass SizeClassOf(int64_t work);

// Runs tasks off gRPC's threads, and is the executor of the jobs in them. The queues need no bound
// of their own, since an open call has one task at a time. Safe across threads.
//
// A class has `threads` turns, and a thread works only while it has one. A task that keeps others
// waiting gives its turn up at the next Yield, and waits on its thread at the back of the queue.
// The engine's pool cannot do that: it finishes a loop before its threads take up the next.
class WorkQueues final : public Executor {
 public:
  using Task = std::function<void()>;

  // Threads start when they are first needed.
  explicit WorkQueues(int threads);

  // Waits for the tasks that have started, and drops the others.
  ~WorkQueues() override;

  // Queues `task`, first come first served, or for kInline runs it before returning.
  void Submit(SizeClass size_class, const void* owner, Task task);

  // Waits for a turn in that class, and runs `task` on this thread, which must be in no task.
  void RunHere(SizeClass size_class, absl::FunctionRef<void()> task);

  // Destroys the tasks of `owner` that are still waiting for their first turn.
  void Withdraw(const void* owner);

  // These use the class of the task that calls them. Outside any, they use that thread alone.
  int concurrency() const override;
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override;
  void Yield() override;

 private:
  class Queue;

  std::array<std::unique_ptr<Queue>, 3> queues_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_ADMISSION_WORK_QUEUES_H_
