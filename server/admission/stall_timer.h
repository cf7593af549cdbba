#ifndef ADAPTPOOL_SERVER_ADMISSION_STALL_TIMER_H_
#define ADAPTPOOL_SERVER_ADMISSION_STALL_TIMER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "server/config/units.h"

namespace adaptpool::server {

// Holds a call's client to a least rate: it must move `least_bytes()` for each timeout that the
// server spends waiting for it. Bytes beyond those earn no time for later.
class StallTimer {
 public:
  using Clock = std::chrono::steady_clock;

  explicit StallTimer(Clock::duration timeout) : timeout_(timeout) {}

  // The more of the budget a call keeps from others, the faster its client has to be. A new rate
  // starts its time afresh.
  void SetReserved(int64_t bytes) {
    const int64_t least_bytes = std::clamp(bytes / 16, kLeastBytes, kMostBytes);
    if (std::exchange(least_bytes_, least_bytes) != least_bytes) Reset();
  }
  int64_t least_bytes() const { return least_bytes_; }

  // The server waits for a message. gRPC shows no progress inside one, so one that is known to be
  // very large gets time in proportion.
  void Start(Clock::time_point now, int64_t known_bytes = 0) {
    started_ = now + timeout_ * (known_bytes / kMostBytes);
  }

  void Stop(Clock::time_point now, int64_t bytes) {
    if (started_) waited_ += now - *started_;
    started_.reset();
    moved_ += bytes;
    if (moved_ >= least_bytes_) Reset();
  }

  void Reset() {
    waited_ = {};
    moved_ = 0;
  }

  bool Expired(Clock::time_point now) const {
    return started_ && waited_ + (now - *started_) >= timeout_;
  }

  // When it expires, unless it is stopped first. It must have been started.
  Clock::time_point deadline() const { return *started_ + timeout_ - waited_; }

 private:
  static constexpr int64_t kLeastBytes = 64 * kKiB;
  static constexpr int64_t kMostBytes = 64 * kMiB;

  const Clock::duration timeout_;
  int64_t least_bytes_ = kLeastBytes;
  std::optional<Clock::time_point> started_;  // Set while the server waits.
  Clock::duration waited_ = {};
  int64_t moved_ = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_ADMISSION_STALL_TIMER_H_
