#include "adaptpool/pool.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "adaptpool/stream.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"
#include "tests/core/reference.h"
#include "tests/core/worked_cases.h"

namespace adaptpool::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TensorView FloatView(const std::vector<float>& values, std::vector<int64_t> shape) {
  return {{DType::kFloat32, std::move(shape)}, std::as_bytes(std::span(values))};
}

template <typename T>
std::vector<T> ValuesOf(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

// Counts its calls, and may cancel a job when it is first handed work.
class WatchedExecutor : public Executor {
 public:
  int concurrency() const override { return 2; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    most_tasks = std::max(most_tasks, count);
    for (int64_t i = 0; i < count; ++i) {
      task(i);
      if (to_cancel != nullptr) to_cancel->Cancel();
    }
  }

  int64_t most_tasks = 0;
  CancellationToken* to_cancel = nullptr;
};

TEST(Pool, GivesEveryWorkedCase) {
  for (const WorkedCase& worked : WorkedCases()) {
    EXPECT_TRUE(Matches(worked, Pool(worked.Input().view(), worked.spec).value()));
  }
}

TEST(Pool, GivesEmptyOutputsTheRightShape) {
  const std::vector<float> none;
  const std::vector<float> six(6);
  const Spec spec{.output_size = {2}, .axis = 1, .return_indices = true};
  EXPECT_THAT(Pool(FloatView(none, {0, 3}), spec)->output.info.shape, ElementsAre(0, 2));
  EXPECT_THAT(Pool(FloatView(none, {2, 3, 0}), spec)->output.info.shape, ElementsAre(2, 2, 0));
  EXPECT_THAT(Pool(FloatView(six, {2, 3}), Spec{.output_size = {0}})->output.info.shape,
              ElementsAre(2, 0));
  const Spec no_boxes{.output_size = {2, 2}, .regions = std::vector<Region>()};
  EXPECT_THAT(Pool(FloatView(six, {1, 1, 2, 3}), no_boxes)->output.info.shape,
              ElementsAre(0, 1, 2, 2));
}

// Taken window by window, each of these would be 10^12 steps.
TEST(Pool, ShrinksOneAxisAndGrowsAnotherInLinearTime) {
  std::vector<float> ramp(1'000'000);
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  for (const auto& [shape, size] :
       {std::pair<std::vector<int64_t>, std::vector<int64_t>>({1'000'000, 1}, {1, 1'000'000}),
        {{1, 1'000'000}, {1'000'000, 1}}}) {
    const Result result = Pool(FloatView(ramp, shape), Spec{.output_size = size}).value();
    EXPECT_EQ(std::ranges::count(result.output.values<float>(), 999'999), 1'000'000);
  }
}

TEST(Pool, NeverUsesWhatLiesPastALength) {
  const std::vector<float> padded = {1, 3, NAN, NAN, 2, 4, 6, INFINITY};
  const Spec spec{.reduction = Reduction::kAvg, .output_size = {1}, .lengths = {{2, 3}}};
  EXPECT_THAT(ValuesOf<float>(Pool(FloatView(padded, {2, 4}), spec)->output), ElementsAre(2, 4));
}

TEST(Pool, ComparesIgnoreInTheInputsDType) {
  const std::vector<float> cells = {9.96921e36F, 3, INFINITY, -0.0F};
  const auto means = [&](double ignore) {
    return ValuesOf<float>(
        Pool(FloatView(cells, {4}),
             Spec{.reduction = Reduction::kAvg, .output_size = {4}, .ignore = ignore})
            ->output);
  };
  EXPECT_EQ(Pool(FloatView(cells, {2, 2}),
                 Spec{.reduction = Reduction::kAvg, .output_size = {1}, .ignore = 9.96921e36})
                ->output.values<float>()[0],
            3);
  // No float32 equals it, and inf least of all.
  EXPECT_EQ(means(1e39), cells);
}

// The example of regions in docs/results.md.
TEST(Pool, GivesEachRegionItsOwnGrid) {
  std::vector<float> map(16);
  std::iota(map.begin(), map.end(), 0.0F);
  const Spec spec{.output_size = {2, 2},
                  .return_indices = true,
                  .regions = {{{0, 0, 0, 2, 1}, {0, 2, 2, 5, 5}}}};
  const Result result = Pool(FloatView(map, {1, 1, 4, 4}), spec).value();
  EXPECT_THAT(ValuesOf<float>(result.output), ElementsAre(1, 2, 5, 6, 15, 0, 0, 0));
  EXPECT_THAT(ValuesOf<int64_t>(result.indices.value()), ElementsAre(1, 2, 5, 6, 15, -1, -1, -1));
}

TEST(ThreadPool, MatchesTheReferenceOnItemsOfSeveralBlocks) {
  const auto threads = MakeThreadPool(3);
  JobGenerator generator(7);
  const std::vector<std::pair<TensorInfo, Spec>> jobs = {
      {{DType::kFloat32, {2, 1'300'001}}, {.output_size = {7}, .return_indices = true}},
      {{DType::kFloat64, {600'011}}, {.reduction = Reduction::kAvg, .output_size = {250'000}}},
      {{DType::kUInt8, {700, 900, 3}},
       {.reduction = Reduction::kAvg, .output_size = {224, 224}, .axis = 0}},
      {{DType::kFloat32, {5, 800, 700}},
       {.reduction = Reduction::kMin, .output_size = {2, 30, 41}, .return_indices = true}},
      {{DType::kUInt8, {600, 2048}}, {.kernel = {500, 2}, .stride = {1, 1000}}},
      {{DType::kInt64, {3, 300'007}}, {.output_size = {2}, .axis = 0}}};
  for (const auto& [info, spec] : jobs) {
    const Tensor input = generator.Elements(info);
    EXPECT_EQ(FindFault(input.view(), spec, Pool(input.view(), spec, {threads.get()}).value()), "")
        << FormatShape(info.shape);
  }
}

TEST(Pool, KeepsATinyJobOnTheCallingThread) {
  WatchedExecutor executor;
  const std::vector<float> values(96);
  ASSERT_TRUE(Pool(FloatView(values, {1, 3, 32}), Spec{.output_size = {16}}, {&executor}).ok());
  EXPECT_EQ(executor.most_tasks, 0);
}

TEST(Pool, SharesOneLongWindowAmongThreads) {
  WatchedExecutor executor;
  const std::vector<float> values(4'000'000);
  ASSERT_TRUE(Pool(FloatView(values, {4'000'000}), Spec{.output_size = {1}}, {&executor}).ok());
  EXPECT_GT(executor.most_tasks, 1);
}

TEST(Run, StopsBetweenTilesWhenCancelled) {
  const std::vector<float> ones(4'000'000, 1);
  const TensorView input = FloatView(ones, {4000, 1000});
  const Plan plan = Plan::Create(input.info, {.output_size = {1}}).value();
  std::vector<float> output(4000);
  const OutputBuffers buffers = {std::as_writable_bytes(std::span(output)), {}};
  CancellationToken token;
  WatchedExecutor executor;
  executor.to_cancel = &token;
  EXPECT_TRUE(absl::IsCancelled(
      adaptpool::Run({&plan, 1}, input.data, {&buffers, 1}, {&executor, &token})));
  EXPECT_EQ(output.front(), 1);
  EXPECT_EQ(output.back(), 0);
}

TEST(Stream, FillsEmptyBinsAsWorkThatCanBeCancelled) {
  const Spec spec{.output_size = {1024, 1024}, .regions = {{{0, 100, 100, 110, 110}}}};
  const Plan plan = Plan::Create({DType::kUInt8, {1, 2, 8, 8}}, spec).value();
  std::vector<uint8_t> output(2 << 20, 7);
  const OutputBuffers buffers = {std::as_writable_bytes(std::span(output)), {}};
  CancellationToken token;
  WatchedExecutor executor;
  executor.to_cancel = &token;
  Stream stream = Stream::Create({&plan, 1}, {&buffers, 1}, {&executor, &token}).value();
  EXPECT_EQ(output.front(), 7);
  EXPECT_TRUE(absl::IsCancelled(stream.Append(std::vector<std::byte>(128))));
  EXPECT_EQ(output.front(), 0);
  EXPECT_EQ(output.back(), 7);
}

TEST(Run, NeverStartsExpiredWork) {
  const std::vector<float> ones(8, 1);
  const TensorView input = FloatView(ones, {8});
  const Plan plan = Plan::Create(input.info, {.output_size = {2}}).value();
  std::vector<float> output(2);
  const OutputBuffers buffers = {std::as_writable_bytes(std::span(output)), {}};
  const CancellationToken expired(CancellationToken::Clock::now());
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      adaptpool::Run({&plan, 1}, input.data, {&buffers, 1}, {.cancellation = &expired})));
  EXPECT_THAT(output, Each(0));
}

TEST(Run, RefusesBuffersOfTheWrongSize) {
  const std::vector<float> values(8);
  const Plan plan = Plan::Create({DType::kFloat32, {8}}, {.output_size = {2}}).value();
  std::byte output[8];
  const OutputBuffers small = {std::span(output).first(7), {}};
  const OutputBuffers right = {output, {}};
  const auto input = std::as_bytes(std::span(values));
  EXPECT_EQ(adaptpool::Run({&plan, 1}, input, {&small, 1}).message(),
            "outputs[0].output has 7 bytes, but the plan writes 8");
  EXPECT_EQ(adaptpool::Run({&plan, 1}, input.first(31), {&right, 1}).message(),
            "input.data has 31 bytes, but float32 [8] takes 32");
}

TEST(Stream, RefusesAnInputThatIsShortOrLong) {
  const Plan plan = Plan::Create({DType::kUInt8, {8}}, {.output_size = {2}}).value();
  std::vector<Result> results = AllocateResults({&plan, 1}).value();
  const std::byte bytes[9] = {};
  Stream cut = Stream::Create({&plan, 1}, BuffersOf(results)).value();
  EXPECT_TRUE(cut.Append(std::span(bytes).first(5)).ok());
  EXPECT_EQ(cut.remaining(), 3);
  EXPECT_EQ(cut.Finish().message(), "input.data ended after 5 bytes, but uint8 [8] takes 8");
  Stream overlong = Stream::Create({&plan, 1}, BuffersOf(results)).value();
  EXPECT_THAT(overlong.Append(bytes).ToString(), HasSubstr("at least 9 bytes"));
  EXPECT_FALSE(overlong.Finish().ok());
}

TEST(Stream, AsksForLittleMemoryWhereFewWindowsCrossACut) {
  const auto working_bytes = [](const TensorInfo& input, const Spec& spec) {
    const Plan plan = Plan::Create(input, spec).value();
    return Stream::WorkingBytes({&plan, 1});
  };
  EXPECT_LT(working_bytes({DType::kFloat32, {1, 4'800'000}},
                          {.output_size = {2'400'000}, .lengths = {{4'700'000}}}),
            3 << 20);
  Spec boxes{.output_size = {7, 7}, .axis = 1, .regions = std::vector<Region>()};
  for (int64_t i = 0; i < 10'000; ++i) boxes.regions->push_back({i % 100, 0, 0, 75, 49});
  EXPECT_LT(working_bytes({DType::kFloat32, {100, 50, 76, 256}}, boxes), 16 << 20);
}

TEST(Stream, ReadsOnlyWhatHasArrivedOfAnItemOfExabytes) {
  // For one vector width or another, some multiple of each item's size wraps around 2^64.
  for (const uint64_t rows : {3, 7, 15}) {
    const auto length = static_cast<int64_t>(UINT64_MAX / rows / 4);
    const Spec spec{.return_indices = true, .kernel = {1, 1, 1}, .stride = {length, 1, 1}};
    const Plan plan = Plan::Create({DType::kUInt8, {length, 2, 2}}, spec).value();
    std::vector<Result> results = AllocateResults({&plan, 1}).value();
    const std::vector<std::byte> chunk(1 << 20, std::byte{9});
    ASSERT_TRUE(Stream::Create({&plan, 1}, BuffersOf(results))->Append(chunk).ok());
    EXPECT_THAT(ValuesOf<uint8_t>(results[0].output), ElementsAre(9, 9, 9, 9));
  }
}

TEST(Stream, IndexesAPlanePast32BitsInLittleMemory) {
  constexpr int64_t kChunks = 1100;
  std::vector<std::byte> chunk(4 << 20);
  const int64_t length = kChunks * std::ssize(chunk);
  const Plan plan =
      Plan::Create({DType::kUInt8, {length}}, {.output_size = {1}, .return_indices = true}).value();
  EXPECT_LT(Stream::WorkingBytes({&plan, 1}), 4 << 20);
  std::vector<Result> results = AllocateResults({&plan, 1}).value();
  Stream stream = Stream::Create({&plan, 1}, BuffersOf(results)).value();
  for (int64_t i = 1; i <= kChunks; ++i) {
    if (i == kChunks) chunk[chunk.size() - 3] = std::byte{200};
    ASSERT_TRUE(stream.Append(chunk).ok());
  }
  ASSERT_TRUE(stream.Finish().ok());
  EXPECT_THAT(ValuesOf<uint8_t>(results[0].output), ElementsAre(200));
  EXPECT_THAT(ValuesOf<int64_t>(results[0].indices.value()), ElementsAre(length - 3));
}

// Each axis is laid out with a gap nearly as long as itself.
TEST(Stream, CountsTheScratchOfAHugeSlidingWindow) {
  const auto working_bytes = [](int64_t kernel) {
    const Plan plan =
        Plan::Create({DType::kFloat32, {100, 50, 100}}, {.kernel = {kernel, kernel, kernel},
                                                         .stride = {1, 1, 1},
                                                         .padding = std::vector(3, kernel / 2)})
            .value();
    return Stream::WorkingBytes({&plan, 1});
  };
  EXPECT_GE(working_bytes(199), 199 * 99 * 199 * 8);
  EXPECT_LT(working_bytes(5), 4 << 20);
}

}  // namespace
}  // namespace adaptpool::testing
