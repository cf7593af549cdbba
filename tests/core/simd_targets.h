#ifndef ADAPTPOOL_TESTS_CORE_SIMD_TARGETS_H_
#define ADAPTPOOL_TESTS_CORE_SIMD_TARGETS_H_

#include <cstdint>

#include "adaptpool/version.h"
#include "core/cpu/kernels/targets.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "tests/core/random_jobs.h"

namespace adaptpool::testing {

// A suite that runs on each instruction set that the machine has, with a seed for each.
class OnEachTarget : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam());
    ASSERT_STREQ(SimdTarget(), hwy::TargetName(GetParam()));
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  JobGenerator generator_{static_cast<uint64_t>(GetParam()) + GTEST_FLAG_GET(random_seed)};
};

#define ADAPTPOOL_RUN_ON_EACH_TARGET(suite)                                                   \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           [](const auto& target) { return hwy::TargetName(target.param); })

}  // namespace adaptpool::testing

#endif  // ADAPTPOOL_TESTS_CORE_SIMD_TARGETS_H_
