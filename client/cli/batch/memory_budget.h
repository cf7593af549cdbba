#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_MEMORY_BUDGET_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_MEMORY_BUDGET_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace adaptpool::cli {

// Bounds the memory of the large files that are worked on at once. One that needs more than the
// bound runs alone.
class MemoryBudget {
 public:
  // Waits for room, and holds it until it is destroyed.
  class Reservation {
   public:
    Reservation(MemoryBudget& budget, int64_t bytes) : budget_(budget), bytes_(bytes) {
      std::unique_lock lock(budget_.mutex_);
      budget_.freed_.wait(lock,
                          [&] { return budget_.held_ == 0 || bytes_ <= kBound - budget_.held_; });
      budget_.held_ += bytes_;
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() {
      const std::scoped_lock lock(budget_.mutex_);
      budget_.held_ -= bytes_;
      budget_.freed_.notify_all();
    }

   private:
    MemoryBudget& budget_;
    int64_t bytes_;
  };

 private:
  static constexpr int64_t kBound = int64_t{128} << 20;

  std::mutex mutex_;
  std::condition_variable freed_;
  int64_t held_ = 0;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_MEMORY_BUDGET_H_
