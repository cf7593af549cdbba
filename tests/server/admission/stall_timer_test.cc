#include "server/admission/stall_timer.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>

namespace adaptpool::server {
namespace {

using std::chrono::seconds;

// How many messages of `bytes`, each awaited for 10 s, pass before a timeout of 60 s. At most 100.
int MessagesUntilStall(StallTimer& timer, int64_t bytes) {
  StallTimer::Clock::time_point now;
  for (int count = 0; count < 100; ++count) {
    timer.Start(now);
    now += seconds(10);
    if (timer.Expired(now)) return count;
    timer.Stop(now, bytes);
    now += seconds(1000);  // The server's own time is not the client's.
  }
  return 100;
}

TEST(StallTimerTest, TheLeastRateGrowsWithWhatTheCallHolds) {
  struct Case {
    int64_t reserved, enough;
  };
  for (const auto [reserved, enough] :
       {Case{0, 16 * kKiB}, {64 * kMiB, kMiB}, {100 * kGiB, 16 * kMiB}}) {
    StallTimer timer(seconds(60));
    timer.SetReserved(reserved);
    EXPECT_EQ(MessagesUntilStall(timer, enough), 100);
    EXPECT_EQ(MessagesUntilStall(timer, enough / 2), 5);
  }
}

TEST(StallTimerTest, ABurstEarnsNoTimeForLater) {
  StallTimer timer(seconds(60));
  timer.Start({});
  timer.Stop({}, 10 * kGiB);
  EXPECT_EQ(MessagesUntilStall(timer, 1), 5);
}

TEST(StallTimerTest, AVeryLargeReplyHasTimeInProportion) {
  const StallTimer::Clock::time_point start;
  StallTimer timer(seconds(60));
  timer.Start(start, 128 * kMiB);
  EXPECT_FALSE(timer.Expired(start + seconds(179)));
  EXPECT_TRUE(timer.Expired(start + seconds(180)));
}

}  // namespace
}  // namespace adaptpool::server
