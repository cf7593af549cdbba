#ifndef ADAPTPOOL_SERVER_ADMISSION_WATCHDOG_H_
#define ADAPTPOOL_SERVER_ADMISSION_WATCHDOG_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

namespace adaptpool::server {

// Looks in on the calls in progress at intervals, so that they can give up on a stalled peer. One
// sweep costs less than a timer for every read and write. Safe across threads.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  class Watched {
   public:
    virtual ~Watched() = default;

    // Called on the watchdog's thread, perhaps once more after Forget.
    virtual void CheckForStall(Clock::time_point now) = 0;
  };

  // Looks in often enough to notice a stall of this length soon after it is reached.
  explicit Watchdog(Clock::duration stall_timeout);

  // Keeps `watched` alive until it is forgotten.
  void Watch(std::shared_ptr<Watched> watched);
  void Forget(const Watched* watched);

 private:
  void Patrol(const std::stop_token& stop, Clock::duration stall_timeout);

  std::mutex mutex_;
  std::unordered_map<const Watched*, std::shared_ptr<Watched>> watched_;
  std::jthread thread_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_ADMISSION_WATCHDOG_H_
