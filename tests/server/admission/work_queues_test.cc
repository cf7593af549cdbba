#include "server/admission/work_queues.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

namespace adaptpool::server {
namespace {

TEST(SchedulerTest, MoreWorkMeansASlowerLane) {
  EXPECT_EQ(LaneFor(3 * 32), Lane::kInline);
  EXPECT_EQ(LaneFor(1'000'000), Lane::kShort);
  EXPECT_EQ(LaneFor(50'000'000), Lane::kMedium);
  EXPECT_EQ(LaneFor(INT64_MAX), Lane::kLong);
}

TEST(SchedulerTest, AnInlineTaskRunsOnTheCallersThread) {
  Scheduler scheduler(1);
  std::thread::id ran_on;
  scheduler.Submit(Lane::kInline, nullptr, [&] { ran_on = std::this_thread::get_id(); });
  EXPECT_EQ(ran_on, std::this_thread::get_id());
}

TEST(SchedulerTest, EachLaneRunsAsManyTasksAtOnceAsThereAreThreads) {
  std::latch all_running(3 * 2 + 1);
  std::atomic<int> finished = 0;
  {
    Scheduler scheduler(2);
    for (const Lane lane : {Lane::kLong, Lane::kMedium, Lane::kShort}) {
      for (int i = 0; i < 2; ++i) {
        scheduler.Submit(lane, nullptr, [&] {
          all_running.arrive_and_wait();
          ++finished;
        });
      }
    }
    all_running.arrive_and_wait();
  }
  EXPECT_EQ(finished, 6);
}

TEST(SchedulerTest, AWithdrawnTaskIsFreedAtOnceAndTheRestKeepTheirOrder) {
  std::latch release(1);
  std::latch done(1);
  std::vector<int> order;
  const auto held = std::make_shared<int>();
  Scheduler scheduler(1);
  scheduler.Submit(Lane::kLong, nullptr, [&] { release.wait(); });
  scheduler.Submit(Lane::kLong, nullptr, [&] { order.push_back(1); });
  scheduler.Submit(Lane::kLong, held.get(), [&, held] { order.push_back(2); });
  scheduler.Submit(Lane::kLong, nullptr, [&] { order.push_back(3); });
  scheduler.Submit(Lane::kLong, nullptr, [&] { done.count_down(); });

  scheduler.Withdraw(held.get());
  EXPECT_EQ(held.use_count(), 1);
  release.count_down();
  done.wait();
  EXPECT_THAT(order, ::testing::ElementsAre(1, 3));
}

TEST(SchedulerTest, TasksThatYieldAllAdvanceButNoMoreAtOnceThanThereAreThreads) {
  constexpr int kTasks = 5;
  std::atomic<int> started = 0;
  std::atomic<int> running = 0;
  std::latch done(kTasks);
  Scheduler scheduler(2);
  for (int i = 0; i < kTasks; ++i) {
    scheduler.Submit(Lane::kLong, nullptr, [&] {
      ++started;
      std::vector<int> visits(100);
      scheduler.ParallelFor(std::ssize(visits), [&](int64_t index) {
        ++visits[index];
        while (started < kTasks) {
          EXPECT_LE(++running, 2);
          std::this_thread::yield();
          --running;
          scheduler.Yield();
        }
      });
      EXPECT_THAT(visits, ::testing::Each(1));
      done.count_down();
    });
  }
  done.wait();
}

TEST(SchedulerTest, ALoneLoopHasAllOfItsLanesThreads) {
  std::latch all_running(3 + 1);
  Scheduler scheduler(3);
  scheduler.Submit(Lane::kMedium, nullptr, [&] {
    EXPECT_EQ(scheduler.concurrency(), 3);
    scheduler.ParallelFor(3, [&](int64_t) { all_running.arrive_and_wait(); });
  });
  all_running.arrive_and_wait();
  EXPECT_EQ(scheduler.concurrency(), 1);
}

TEST(SchedulerTest, StopsWhileTasksKeepSubmittingOthers) {
  std::atomic<int> steps = 0;
  Scheduler::Task step;
  {
    Scheduler scheduler(3);
    step = [&] { scheduler.Submit(static_cast<Lane>(1 + ++steps % 3), nullptr, step); };
    for (int i = 0; i < 8; ++i) step();
    while (steps < 2000) std::this_thread::yield();
  }
  const int steps_at_the_end = steps;
  std::this_thread::yield();
  EXPECT_EQ(steps, steps_at_the_end);
}

}  // namespace
}  // namespace adaptpool::server
