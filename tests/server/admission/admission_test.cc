#include "server/admission/admission.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace adaptpool::server {
namespace {

using ::testing::HasSubstr;

TEST(AdmissionTest, ASpentBudgetIsBusyUntilALeaseEnds) {
  Admission admission({.memory_budget = 10 * kMiB});
  absl::StatusOr<Lease> first = admission.Reserve(6 * kMiB);
  ASSERT_TRUE(first.ok());
  EXPECT_TRUE(absl::IsUnavailable(admission.Reserve(4 * kMiB + 1).status()));
  EXPECT_TRUE(admission.Reserve(4 * kMiB).ok());
  EXPECT_EQ(admission.usage().refusals[static_cast<size_t>(Refusal::kBudget)], 1);

  first->ShrinkTo(kMiB);
  first->ShrinkTo(2 * kMiB);
  EXPECT_EQ(admission.usage().bytes(), kMiB);
  *first = Lease();
  EXPECT_EQ(admission.usage().bytes(), 0);
}

TEST(AdmissionTest, AJobAboveTheBudgetRunsAloneButForSmallOnes) {
  Admission admission({.memory_budget = kMiB});
  const absl::StatusOr<Lease> whole = admission.Reserve(INT64_MAX);
  ASSERT_TRUE(whole.ok());
  EXPECT_EQ(admission.usage().bytes(), kMiB);
  EXPECT_TRUE(admission.Reserve(Admission::kSmallJobBytes).ok());
  EXPECT_FALSE(admission.Reserve(Admission::kSmallJobBytes + 1).ok());
}

TEST(AdmissionTest, SmallJobsLeaveTheBudgetFreeButHaveABound) {
  Admission admission({.memory_budget = kMiB, .max_calls = 2});
  const absl::StatusOr<Lease> first = admission.Reserve(Admission::kSmallJobBytes);
  const absl::StatusOr<Lease> second = admission.Reserve(Admission::kSmallJobBytes);
  absl::StatusOr<Lease> whole = admission.Reserve(kMiB);
  ASSERT_TRUE(first.ok() && second.ok() && whole.ok());
  EXPECT_EQ(admission.usage().bytes(), kMiB + 2 * Admission::kSmallJobBytes);
  EXPECT_TRUE(absl::IsUnavailable(admission.Reserve(1).status()));
  *whole = Lease();
  EXPECT_TRUE(admission.Reserve(1).ok());
}

Admission::Clock::time_point At(int seconds) {
  return Admission::Clock::time_point(std::chrono::seconds(seconds));
}

TEST(AdmissionTest, RoomIsKeptForAJobThatRetriesUntilItRunsOrGivesUp) {
  for (const bool gives_up : {false, true}) {
    Admission admission({.memory_budget = 128 * kMiB});
    absl::StatusOr<Lease> held = admission.Reserve(24 * kMiB, At(0));
    EXPECT_FALSE(admission.Reserve(112 * kMiB, At(0)).ok());
    EXPECT_TRUE(admission.Reserve(8 * kMiB, At(1)).ok());
    EXPECT_FALSE(admission.Reserve(112 * kMiB, At(1)).ok());
    EXPECT_FALSE(admission.Reserve(8 * kMiB, At(1)).ok());
    *held = Lease();
    EXPECT_TRUE(admission.Reserve(16 * kMiB, At(2)).ok());
    EXPECT_FALSE(admission.Reserve(17 * kMiB, At(2)).ok());
    EXPECT_TRUE(gives_up || admission.Reserve(112 * kMiB, At(2)).ok());
    EXPECT_TRUE(admission.Reserve(128 * kMiB, At(gives_up ? 9 : 2)).ok());
  }
}

TEST(AdmissionTest, TheRoomKeptForAJobAdmitsItsUploadOnlyIfTheRestOfItFits) {
  constexpr int64_t kUpload = 7;
  Admission admission({.memory_budget = 128 * kMiB});
  absl::StatusOr<Lease> held = admission.Reserve(24 * kMiB, At(0));
  for (const int second : {0, 1}) {
    EXPECT_TRUE(admission.ReserveUpload(32 * kMiB, kUpload, At(second)).ok());
    EXPECT_FALSE(admission.Reserve(112 * kMiB, At(second), kUpload).ok());
  }
  // The refusal of its upload keeps the job's claim from lapsing.
  EXPECT_FALSE(admission.ReserveUpload(32 * kMiB, kUpload, At(3)).ok());
  *held = Lease();
  EXPECT_TRUE(admission.ReserveUpload(32 * kMiB, kUpload, At(5)).ok());
  EXPECT_FALSE(admission.ReserveUpload(32 * kMiB, kUpload + 1, At(5)).ok());
  EXPECT_TRUE(admission.Reserve(112 * kMiB, At(5), kUpload).ok());
}

TEST(AdmissionTest, AnUploadLeavesRoomForJobsUnlessItHasWaited) {
  Admission admission({.memory_budget = 128 * kMiB});
  EXPECT_TRUE(admission.ReserveUpload(128 * kMiB, 1, At(0)).ok());
  const absl::StatusOr<Lease> held = admission.Reserve(96 * kMiB, At(0));
  EXPECT_TRUE(admission.ReserveUpload(20 * kMiB, 2, At(0)).ok());
  EXPECT_FALSE(admission.ReserveUpload(32 * kMiB, 3, At(0)).ok());
  EXPECT_FALSE(admission.ReserveUpload(32 * kMiB, 3, At(1)).ok());
  EXPECT_TRUE(admission.ReserveUpload(32 * kMiB, 3, At(2)).ok());
}

TEST(AdmissionTest, AskingAboutAnUploadTakesNothingAndKeepsItsRoom) {
  Admission admission({.memory_budget = 128 * kMiB});
  absl::StatusOr<Lease> held = admission.Reserve(96 * kMiB, At(0));
  for (const int second : {0, 1})
    EXPECT_FALSE(admission.CheckUpload(100 * kMiB, 1, At(second)).ok());
  *held = Lease();
  EXPECT_TRUE(admission.CheckUpload(100 * kMiB, 1, At(2)).ok());
  EXPECT_EQ(admission.usage().bytes(), 0);
  EXPECT_FALSE(admission.Reserve(96 * kMiB, At(2)).ok());
  EXPECT_TRUE(admission.ReserveUpload(100 * kMiB, 1, At(2)).ok());
}

TEST(AdmissionTest, ASmallJobDoesNotShutOutOneThatNeedsTheWholeBudget) {
  Admission admission({.memory_budget = kMiB});
  const absl::StatusOr<Lease> small = admission.Reserve(Admission::kSmallJobBytes);
  EXPECT_TRUE(small.ok());
  EXPECT_TRUE(admission.Reserve(kMiB).ok());
}

TEST(AdmissionTest, AJobThatWaitsForALongOneLeavesTheOthersPartOfTheTime) {
  Admission admission({.memory_budget = 128 * kMiB});
  const absl::StatusOr<Lease> held = admission.Reserve(kMiB, At(0));
  std::string admitted;
  for (int second = 0; second < 20; ++second) {
    EXPECT_FALSE(admission.Reserve(128 * kMiB, At(second)).ok());
    // A second such job, out of step with the first, must not take the other periods.
    EXPECT_TRUE(second < 4 || !admission.Reserve(127 * kMiB + 1, At(second)).ok());
    EXPECT_TRUE(admission.Reserve(kMiB, At(second)).ok());
    admitted += admission.Reserve(8 * kMiB, At(second)).ok() ? '+' : '.';
  }
  EXPECT_EQ(admitted, "+....++++........+++");
}

TEST(AdmissionTest, TheDefaultsFitTheMemoryWithTheirMessages) {
  const auto defaults = [](int64_t memory, int64_t max_message_size = 0) {
    Limits limits = {2, 0, 0, max_message_size, 0};
    limits.SetDefaults(memory);
    return std::vector<int64_t>{limits.memory_budget / kMiB, limits.message_memory / kMiB,
                                limits.max_message_size / kMiB, limits.max_calls};
  };
  EXPECT_THAT(defaults(256 * kMiB), ::testing::ElementsAre(128, 64, 32, 8));
  EXPECT_THAT(defaults(16 * kGiB), ::testing::ElementsAre(8192, 4096, 64, 128));
  EXPECT_THAT(defaults(kGiB, 200 * kMiB), ::testing::ElementsAre(512, 400, 200, 50));
}

TEST(AdmissionTest, WhatCanNeverRunIsExhaustedAndNamesItsFlag) {
  Admission admission({.memory_budget = 2048, .max_message_size = 1024, .max_work = 100});
  EXPECT_TRUE(admission.CheckCost({2048, 100}, "the job").ok());
  EXPECT_TRUE(admission.CheckMessageSize(1024).ok());
  for (const auto& [status, words] :
       {std::pair{admission.CheckCost({2049, 1}, "the job"), "--memory-budget is 2KiB"},
        {admission.CheckCost({1, 101}, "the job"), "--max-work is 100"},
        {admission.CheckMessageSize(1025), "--max-message-size is 1KiB"}}) {
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_THAT(std::string(status.message()), HasSubstr(words));
  }
}

TEST(AdmissionTest, ALeaseMayOutliveItsAdmission) {
  std::optional<Admission> admission(std::in_place, Limits{});
  absl::StatusOr<Lease> lease = admission->Reserve(kMiB);
  admission.reset();
  ASSERT_TRUE(lease.ok());
  lease->ShrinkTo(0);
}

TEST(AdmissionTest, ThreadsNeverHoldMoreThanTheLimits) {
  Admission admission({.memory_budget = 8 * kMiB, .max_calls = 4});
  std::atomic<int64_t> held_bytes = 0;
  std::atomic<int> held_calls = 0;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 500; ++i) {
        const absl::StatusOr<Lease> place = admission.AdmitCall();
        if (!place.ok()) continue;
        EXPECT_LE(++held_calls, 4);
        const auto bytes = static_cast<int64_t>(1 + random() % 5) * kMiB;
        if (const absl::StatusOr<Lease> lease = admission.Reserve(bytes); lease.ok()) {
          EXPECT_LE(held_bytes += bytes, 8 * kMiB);
          std::this_thread::yield();
          held_bytes -= bytes;
        }
        --held_calls;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(admission.usage().bytes(), 0);
  EXPECT_EQ(admission.usage().calls, 0);
}

TEST(AdmissionTest, NoCallSlipsPastADrain) {
  for (int round = 0; round < 50; ++round) {
    Admission admission({});
    std::atomic<bool> started = false;
    std::atomic<bool> drained = false;
    const std::jthread client([&] {
      while (true) {
        const absl::StatusOr<Lease> open = admission.OpenCall();
        if (!open.ok()) return;
        started = true;
        EXPECT_FALSE(drained);
      }
    });
    while (!started) std::this_thread::yield();
    admission.Drain();
    while (admission.usage().open_calls > 0) std::this_thread::yield();
    drained = true;
  }
}

}  // namespace
}  // namespace adaptpool::server
