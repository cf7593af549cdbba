// What is particular to mode and median. The property tests draw them too.

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "adaptpool/gradient.h"
#include "adaptpool/pool.h"
#include "adaptpool/stream.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"
#include "tests/core/reference.h"

namespace adaptpool::testing {
namespace {

int64_t WorkingBytesOf(const TensorInfo& input, const Spec& spec) {
  const Plan plan = Plan::Create(input, spec).value();
  return Stream::WorkingBytes({&plan, 1});
}

// Runs tasks in turn, and cancels the job when it has yielded so often.
class CancellingExecutor : public Executor {
 public:
  explicit CancellingExecutor(int64_t yields) : yields_left(yields) {}

  int concurrency() const override { return 64; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    most_tasks = std::max(most_tasks, count);
    for (int64_t i = 0; i < count; ++i) task(i);
  }
  void Yield() override {
    if (--yields_left == 0) token.Cancel();
  }

  int64_t yields_left;
  int64_t most_tasks = 0;
  CancellationToken token;
};

// Too many distinct values for one table. A random shift crowds them near 0, so that one partition
// is not enough.
std::vector<uint64_t> Noise(size_t size, bool crowded) {
  std::mt19937_64 random(size);
  std::vector<uint64_t> cells(size);
  for (uint64_t& cell : cells) cell = crowded ? random() >> random() % 40 : random();
  return cells;
}

TEST(Selection, OfALargeWindowOfDistinctValuesMatchesTheReference) {
  for (const bool crowded : {false, true}) {
    std::vector<uint64_t> cells = Noise(50'000, crowded);
    std::copy_n(cells.begin() + 20'000, 3, cells.rbegin());
    for (const DType dtype : {DType::kUInt64, DType::kInt32, DType::kInt16}) {
      const auto bytes = std::as_bytes(std::span(cells));
      const TensorView input = {{dtype, {std::ssize(bytes) / SizeOf(dtype)}}, bytes};
      for (const Reduction reduction : {Reduction::kMode, Reduction::kMedian}) {
        const Spec spec{.reduction = reduction, .output_size = {1}};
        EXPECT_EQ(FindFault(input, spec, Pool(input, spec).value()), "") << DTypeName(dtype);
      }
    }
  }
}

TEST(Selection, StopsWithinAWindowWhereverItIsCancelled) {
  const std::vector<uint64_t> cells = Noise(150'000, true);
  const TensorView input = {{DType::kUInt64, {150'000}}, std::as_bytes(std::span(cells))};
  for (const Reduction reduction : {Reduction::kMode, Reduction::kMedian}) {
    for (int64_t yields = 1;; ++yields) {
      CancellingExecutor executor(yields);
      const absl::Status status =
          Pool(input, {.reduction = reduction, .output_size = {1}}, {&executor, &executor.token})
              .status();
      if (status.ok()) {
        EXPECT_GT(yields, 5);
        break;
      }
      ASSERT_TRUE(absl::IsCancelled(status));
      ASSERT_EQ(executor.yields_left, 0);
    }
  }
}

TEST(Selection, AStreamHoldsWhatAWindowSpans) {
  const TensorInfo volume = {DType::kUInt32, {100'000, 2048, 2048}};
  constexpr int64_t kSlice = 16 << 20;
  EXPECT_EQ(WorkingBytesOf(volume, {.reduction = Reduction::kMode, .kernel = {2, 2, 2}}),
            2 * kSlice);
  EXPECT_EQ(
      WorkingBytesOf(volume,
                     {.reduction = Reduction::kMedian, .kernel = {3, 3, 3}, .stride = {1, 1, 1}}),
      3 * kSlice);
  EXPECT_LT(WorkingBytesOf(volume, {.reduction = Reduction::kMode, .kernel = {1, 2, 2}}), 3 << 20);
  // The input, and its copy.
  EXPECT_EQ(WorkingBytesOf(volume, {.reduction = Reduction::kMedian, .output_size = {1, 1, 1}}),
            200'000 * kSlice);
}

TEST(Selection, AStreamThatGrowsItsFirstAxisReadsNothingBeforeAChunk) {
  constexpr int64_t kSlice = 1 << 20;
  const Spec spec{.reduction = Reduction::kMedian, .output_size = {9, 1}};
  const Plan plan = Plan::Create({DType::kUInt8, {3, kSlice}}, spec).value();
  std::vector<uint8_t> medians(9);
  const OutputBuffers outputs = {.output = std::as_writable_bytes(std::span(medians))};
  Stream stream = Stream::Create({&plan, 1}, {&outputs, 1}).value();
  for (const int value : {5, 7, 6}) {
    const GuardedBytes slice(kSlice, -1);
    std::ranges::fill(slice.span(), static_cast<std::byte>(value));
    ASSERT_EQ(stream.Append(slice.span()), absl::OkStatus());
  }
  ASSERT_EQ(stream.Finish(), absl::OkStatus());
  EXPECT_THAT(medians, ::testing::ElementsAre(5, 5, 5, 7, 7, 7, 6, 6, 6));
}

TEST(Selection, ThreadsCopyNoMoreThanTheWorkingBytes) {
  constexpr int64_t kWindow = 9 << 20;
  const std::vector<uint64_t> cells(kWindow / 8 + 5);
  const TensorView input = {{DType::kUInt64, {std::ssize(cells)}}, std::as_bytes(std::span(cells))};
  const Spec spec{.reduction = Reduction::kMedian, .kernel = {kWindow / 8}, .stride = {1}};
  CancellingExecutor executor(INT64_MAX);
  ASSERT_TRUE(Pool(input, spec, {&executor}).ok());
  EXPECT_GT(executor.most_tasks, 1);
  EXPECT_LE(std::ssize(input.data) + executor.most_tasks * kWindow,
            WorkingBytesOf(input.info, spec));
}

TEST(Selection, HasNoIndicesAndNoGradient) {
  const TensorInfo input = {DType::kFloat32, {4}};
  Spec spec{.reduction = Reduction::kMedian, .output_size = {1}};
  EXPECT_EQ(Gradient(Plan::Create(input, spec).value(), {}, {}, {}).message(),
            "reduction is median, which has no gradient");
  spec.return_indices = true;
  EXPECT_THAT(Plan::Create(input, spec).status().message(),
              ::testing::HasSubstr("median has no indices"));
}

}  // namespace
}  // namespace adaptpool::testing
