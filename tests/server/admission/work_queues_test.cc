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

TEST(WorkQueuesTest, MoreWorkMeansALargerClass) {
  EXPECT_EQ(SizeClassOf(3 * 32), SizeClass::kInline);
  EXPECT_EQ(SizeClassOf(1'000'000), SizeClass::kShort);
  EXPECT_EQ(SizeClassOf(50'000'000), SizeClass::kMedium);
  EXPECT_EQ(SizeClassOf(INT64_MAX), SizeClass::kLong);
}

TEST(WorkQueuesTest, AnInlineTaskRunsOnTheCallersThread) {
  WorkQueues queues(1);
  std::thread::id ran_on;
  queues.Submit(SizeClass::kInline, nullptr, [&] { ran_on = std::this_thread::get_id(); });
  EXPECT_EQ(ran_on, std::this_thread::get_id());
}

TEST(WorkQueuesTest, EachClassRunsAsManyTasksAtOnceAsThereAreThreads) {
  std::latch all_running(3 * 2 + 1);
  std::atomic<int> finished = 0;
  {
    WorkQueues queues(2);
    for (const SizeClass size_class : {SizeClass::kLong, SizeClass::kMedium, SizeClass::kShort}) {
      for (int i = 0; i < 2; ++i) {
        queues.Submit(size_class, nullptr, [&] {
          all_running.arrive_and_wait();
          ++finished;
        });
      }
    }
    all_running.arrive_and_wait();
  }
  EXPECT_EQ(finished, 6);
}

TEST(WorkQueuesTest, AWithdrawnTaskIsFreedAtOnceAndTheRestKeepTheirOrder) {
  std::latch release(1);
  std::latch done(1);
  std::vector<int> order;
  const auto held = std::make_shared<int>();
  WorkQueues queues(1);
  queues.Submit(SizeClass::kLong, nullptr, [&] { release.wait(); });
  queues.Submit(SizeClass::kLong, nullptr, [&] { order.push_back(1); });
  queues.Submit(SizeClass::kLong, held.get(), [&, held] { order.push_back(2); });
  queues.Submit(SizeClass::kLong, nullptr, [&] { order.push_back(3); });
  queues.Submit(SizeClass::kLong, nullptr, [&] { done.count_down(); });

  queues.Withdraw(held.get());
  EXPECT_EQ(held.use_count(), 1);
  release.count_down();
  done.wait();
  EXPECT_THAT(order, ::testing::ElementsAre(1, 3));
}

TEST(WorkQueuesTest, TasksThatYieldAllAdvanceButNoMoreAtOnceThanThereAreThreads) {
  constexpr int kTasks = 5;
  std::atomic<int> started = 0;
  std::atomic<int> running = 0;
  std::latch done(kTasks);
  WorkQueues queues(2);
  for (int i = 0; i < kTasks; ++i) {
    queues.Submit(SizeClass::kLong, nullptr, [&] {
      ++started;
      std::vector<int> visits(100);
      queues.ParallelFor(std::ssize(visits), [&](int64_t index) {
        ++visits[index];
        while (started < kTasks) {
          EXPECT_LE(++running, 2);
          std::this_thread::yield();
          --running;
          queues.Yield();
        }
      });
      EXPECT_THAT(visits, ::testing::Each(1));
      done.count_down();
    });
  }
  done.wait();
}

TEST(WorkQueuesTest, ALoneLoopHasAllOfItsClassThreads) {
  std::latch all_running(3 + 1);
  WorkQueues queues(3);
  queues.Submit(SizeClass::kMedium, nullptr, [&] {
    EXPECT_EQ(queues.concurrency(), 3);
    queues.ParallelFor(3, [&](int64_t) { all_running.arrive_and_wait(); });
  });
  all_running.arrive_and_wait();
  EXPECT_EQ(queues.concurrency(), 1);
}

TEST(WorkQueuesTest, StopsWhileTasksKeepSubmittingOthers) {
  std::atomic<int> steps = 0;
  WorkQueues::Task step;
  {
    WorkQueues queues(3);
    step = [&] { queues.Submit(static_cast<SizeClass>(1 + ++steps % 3), nullptr, step); };
    for (int i = 0; i < 8; ++i) step();
    while (steps < 2000) std::this_thread::yield();
  }
  const int steps_at_the_end = steps;
  std::this_thread::yield();
  EXPECT_EQ(steps, steps_at_the_end);
}

}  // namespace
}  // namespace adaptpool::server
