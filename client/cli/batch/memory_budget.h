#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_MEMORY_BUDGET_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_MEMORY_BUDGET_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace adaptpool::cli {

// Bounds the memory of the large files that are worked on at once. One that needs more than the
// bound runs alone.
class MemoryGate {
 public:
  // Waits for room, and holds it until it is destroyed.
  class Pass {
   public:
    Pass(MemoryGate& gate, int64_t bytes) : gate_(gate), bytes_(bytes) {
      std::unique_lock lock(gate_.mutex_);
      gate_.freed_.wait(lock, [&] { return gate_.held_ == 0 || bytes_ <= kBound - gate_.held_; });
      gate_.held_ += bytes_;
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() {
      const std::scoped_lock lock(gate_.mutex_);
      gate_.held_ -= bytes_;
      gate_.freed_.notify_all();
    }

   private:
    MemoryGate& gate_;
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
