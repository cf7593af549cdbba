#include "server/admission/watchdog.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

namespace adaptpool::server {
namespace {

class LeavesAtTheThirdCheck : public Watchdog::Watched {
 public:
  LeavesAtTheThirdCheck(Watchdog& watchdog, std::atomic<int>& checks)
      : watchdog_(watchdog), checks_(checks) {}

  void CheckForStall(Watchdog::Clock::time_point) override {
    if (++checks_ == 3) watchdog_.Forget(this);
  }

 private:
  Watchdog& watchdog_;
  std::atomic<int>& checks_;
};

TEST(WatchdogTest, KeepsAndChecksWhatItWatchesUntilItIsForgotten) {
  std::atomic<int> checks = 0;
  Watchdog watchdog(std::chrono::milliseconds(1));
  auto watched = std::make_shared<LeavesAtTheThirdCheck>(watchdog, checks);
  const std::weak_ptr<Watchdog::Watched> alive = watched;
  watchdog.Watch(std::move(watched));
  while (!alive.expired()) std::this_thread::yield();
  EXPECT_EQ(checks, 3);
}

}  // namespace
}  // namespace adaptpool::server
