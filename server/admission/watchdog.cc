#include "server/admission/watchdog.h"

#include <algorithm>
#include <condition_variable>
#include <utility>
#include <vector>

namespace adaptpool::server {

Watchdog::Watchdog(Clock::duration stall_timeout)
    : thread_([this, stall_timeout](const std::stop_token& stop) { Patrol(stop, stall_timeout); }) {
}

void Watchdog::Watch(std::shared_ptr<Watched> watched) {
  const Watched* key = watched.get();
  const std::scoped_lock lock(mutex_);
  watched_.emplace(key, std::move(watched));
}

void Watchdog::Forget(const Watched* watched) {
  decltype(watched_)::node_type forgotten;  // Destroyed outside the lock.
  const std::scoped_lock lock(mutex_);
  forgotten = watched_.extract(watched);
}

void Watchdog::Patrol(const std::stop_token& stop, Clock::duration stall_timeout) {
  const auto interval = std::clamp<Clock::duration>(stall_timeout / 4, std::chrono::milliseconds(1),
                                                    std::chrono::seconds(1));
  std::condition_variable_any sleep;
  while (true) {
    std::vector<std::shared_ptr<Watched>> round;
    {
      std::unique_lock lock(mutex_);
      if (sleep.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) return;
      round.reserve(watched_.size());
      for (const auto& [key, watched] : watched_) round.push_back(watched);
    }
    const Clock::time_point now = Clock::now();
    for (const auto& watched : round) watched->CheckForStall(now);
  }
}

}  // namespace adaptpool::server
