#ifndef ADAPTPOOL_CANCELLATION_H_
#define ADAPTPOOL_CANCELLATION_H_

#include <atomic>
#include <chrono>

#include "absl/status/status.h"

namespace adaptpool {

// Stops a running job between two blocks, on request or at a deadline. Safe across threads.
class CancellationToken {
 public:
  using Clock = std::chrono::steady_clock;

  CancellationToken() = default;
  explicit CancellationToken(Clock::time_point deadline) : deadline_(deadline) {}

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  // OK while work may go on; then DEADLINE_EXCEEDED or CANCELLED.
  absl::Status status() const {
    if (deadline_ != Clock::time_point::max() && Clock::now() >= deadline_) {
      return absl::DeadlineExceededError("the deadline passed");
    }
    if (cancelled_.load(std::memory_order_relaxed)) {
      return absl::CancelledError("the job was cancelled");
    }
    return absl::OkStatus();
  }

 private:
  Clock::time_point deadline_ = Clock::time_point::max();
  std::atomic<bool> cancelled_ = false;
};

}  // namespace adaptpool

#endif  // ADAPTPOOL_CANCELLATION_H_
