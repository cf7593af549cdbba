#include "server/admission/watchdog.h"

#include <utility>
#include <vector>

namespace adaptpool::server {

Watchdog::Watchdog(Clock::duration interval) : thread_([this, interval] { Patrol(interval); }) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  thread_.join();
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

void Watchdog::Patrol(Clock::duration interval) {
  while (true) {
    std::vector<std::shared_ptr<Watched>> round;
    {
      std::unique_lock lock(mutex_);
      if (stop_requested_.wait_for(lock, interval, [this] { return stopping_; })) return;
      round.reserve(watched_.size());
      for (const auto& [key, watched] : watched_) round.push_back(watched);
    }
    const Clock::time_point now = Clock::now();
    for (const auto& watched : round) watched->CheckForStall(now);
  }
}

}  // namespace adaptpool::server
