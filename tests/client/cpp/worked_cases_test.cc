#include "tests/core/worked_cases.h"

#include <gtest/gtest.h>

#include "tests/client/cpp/jobs.h"

namespace adaptpool::test {
namespace {

TEST(WorkedCasesTest, PassThroughTheSocketAloneStreamedAndBatched) {
  const Client client = Connect(SharedServer());
  const Client streamer = Connect(SharedServer(), {.stream_above_bytes = 0});
  for (const testing::WorkedCase& worked : testing::WorkedCases()) {
    SCOPED_TRACE(worked.name);
    const Tensor input = worked.Input();
    EXPECT_TRUE(Matches(worked, client.Pool(input.view(), worked.spec).value()));
    EXPECT_TRUE(Matches(worked, streamer.Pool(input.view(), worked.spec).value()));
    const std::vector<BatchJob> pair(2, {input.view(), {worked.spec}});
    EXPECT_TRUE(Matches(worked, client.PoolBatch(pair).value().at(1).value().at(0)));
  }
}

}  // namespace
}  // namespace adaptpool::test
