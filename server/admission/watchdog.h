#ifndef ADAPTPOOL_SERVER_ADMISSION_WATCHDOG_H_
#define ADAPTPOOL_SERVER_ADMISSION_WATCHDOG_H_

#include <chrono>
#include <condition_variable>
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

  explicit Watchdog(Clock::duration interval);
  ~Watchdog();

  // Keeps `watched` alive until it is forgotten.
  void Watch(std::shared_ptr<Watched> watched);
  void Forget(const Watched* watched);

 private:
  void Patrol(Clock::duration interval);

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::unordered_map<const Watched*, std::shared_ptr<Watched>> watched_;
  std::thread thread_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_ADMISSION_WATCHDOG_H_
