#include "adaptpool/gradient.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"
#include "tests/core/reference.h"
#include "tests/core/simd_targets.h"

namespace adaptpool::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

template <typename T>
std::span<const std::byte> BytesOf(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

// Runs the tasks backwards, as if on this many threads.
class BackwardsExecutor : public Executor {
 public:
  int concurrency() const override { return 3; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    while (count > 0) task(--count);
  }
};

// Small whole numbers, which every float dtype holds.
Tensor SmallNumbers(const TensorInfo& info, JobGenerator& generator) {
  Tensor tensor = Tensor::Allocate(info).value();
  std::byte palette[9][8];
  for (int i = 0; i < 9; ++i) EXPECT_TRUE(StoreFromDouble(info.dtype, i + 1, palette[i]));
  for (size_t at = 0; at < tensor.data.size(); at += SizeOf(info.dtype)) {
    std::memcpy(tensor.data.data() + at, palette[generator.Between(0, 8)], SizeOf(info.dtype));
  }
  return tensor;
}

// It ends at a guard page.
Tensor GradientOf(const Plan& plan, const Tensor& outputs, std::span<const std::byte> saved,
                  Executor* executor) {
  Tensor gradient = Tensor::Allocate(plan.input()).value();
  const GuardedBytes from(outputs.data.size(), 0);
  const GuardedBytes to(gradient.data.size(), 0);
  std::ranges::copy(outputs.data.span(), from.span().begin());
  std::ranges::fill(to.span(), std::byte{0xFF});
  EXPECT_EQ(Gradient(plan, from.span(), saved, to.span(), {executor}), absl::OkStatus());
  std::ranges::copy(to.span(), gradient.data.data());
  return gradient;
}

class GradientProperty : public OnEachTarget {};

TEST_P(GradientProperty, MatchesTheReferenceWhateverTheThreads) {
  BackwardsExecutor executor;
  for (int i = 0; i < 1000; ++i) {
    RandomJob job = generator_.Job(static_cast<WindowKind>(i % 5), i % 11 == 0 ? 200'000 : 3'000);
    if (job.spec.reduction >= Reduction::kMode) continue;
    const DType dtype = kAllDTypes[generator_.Between(0, 3)];
    job.input = SmallNumbers({dtype, job.input.info.shape}, generator_);
    job.spec.return_indices = job.spec.reduction < Reduction::kAvg;
    job.spec.ignore.reset();
    job.spec.weights.reset();
    job.spec.output_dtype.reset();
    if (job.spec.windows) job.spec.windows = WindowRule::kOverlap;
    const Plan plan = Plan::Create(job.input.info, job.spec).value();
    Result result = Pool(job.input.view(), job.spec).value();
    const OutputBuffers pooled = result.buffers();
    const Tensor outputs = SmallNumbers(plan.output(), generator_);

    const Tensor gradient = GradientOf(plan, outputs, pooled.indices, nullptr);

    ASSERT_EQ(FindGradientFault(job.input.view(), job.spec, outputs.view(), gradient.view()), "")
        << job.Describe();
    const Tensor threaded =
        GradientOf(plan, outputs, plan.indices() ? pooled.indices : pooled.counts, &executor);
    ASSERT_EQ(std::memcmp(gradient.data.data(), threaded.data.data(), gradient.data.size()), 0)
        << job.Describe();
  }
}

ADAPTPOOL_RUN_ON_EACH_TARGET(GradientProperty);

TEST(Gradient, OfOneCellIsEverySixteenBitFloatItself) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    std::vector<uint16_t> bits(1 << 16);
    for (size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<uint16_t>(i);
    const TensorView outputs = {{dtype, {1 << 16, 1}}, BytesOf(bits)};
    const Plan plan =
        Plan::Create(outputs.info, {.reduction = Reduction::kAvg, .output_size = {1}}).value();
    Tensor gradient = Tensor::Allocate(outputs.info).value();
    ASSERT_TRUE(Gradient(plan, outputs.data, {}, gradient.data.span()).ok());
    const TensorView actual = gradient.view();
    for (int64_t i = 0; i < 1 << 16; ++i) {
      const Exact expected = ElementOf(outputs, i);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(ElementOf(actual, i))
                                       : ElementOf(actual, i) == expected)
          << i;
    }
  }
}

TEST(Gradient, AddsUpWhereUnpoolAssigns) {
  const std::vector<float> values = {2, 3};
  const std::vector<int64_t> indices = {1, 1};
  std::vector<float> result(3, 9);
  const auto bytes = std::as_writable_bytes(std::span(result));
  const Plan plan =
      Plan::Create({DType::kFloat32, {3}}, {.output_size = {2}, .return_indices = true}).value();
  ASSERT_TRUE(Gradient(plan, BytesOf(values), BytesOf(indices), bytes).ok());
  EXPECT_THAT(result, ElementsAre(0, 5, 0));
  ASSERT_TRUE(Unpool({plan.output(), BytesOf(values)}, {{DType::kInt64, {2}}, BytesOf(indices)}, 0,
                     plan.input().shape, bytes)
                  .ok());
  EXPECT_THAT(result, ElementsAre(0, 3, 0));
}

TEST(Gradient, AnIndexOutOfRangeIsAnErrorAndNoWrite) {
  const std::vector<float> values = {2};
  const Plan plan =
      Plan::Create({DType::kFloat32, {3}}, {.output_size = {1}, .return_indices = true}).value();
  for (const int64_t index : {int64_t{3}, int64_t{-1}, INT64_MIN, INT64_MAX}) {
    const std::vector<int64_t> indices = {index};
    std::vector<float> around(5);
    const auto bytes = std::as_writable_bytes(std::span(around).subspan(1, 3));
    const std::string message =
        "indices holds " + std::to_string(index) + ", but the pooled axes have 3 cells";
    EXPECT_EQ(Gradient(plan, BytesOf(values), BytesOf(indices), bytes).message(), message);
    EXPECT_EQ(Unpool({plan.output(), BytesOf(values)}, {{DType::kInt64, {1}}, BytesOf(indices)}, 0,
                     plan.input().shape, bytes)
                  .message(),
              message);
    EXPECT_THAT(around, ::testing::Each(0));
  }
}

TEST(Gradient, RefusesWhatHasNone) {
  const auto refusal = [](DType dtype, const Spec& spec) {
    return std::string(
        Gradient(Plan::Create({dtype, {1, 1, 2, 2}}, spec).value(), {}, {}, {}).message());
  };
  const Spec avg = {.reduction = Reduction::kAvg, .output_size = {1}};
  EXPECT_THAT(refusal(DType::kInt32, avg), StartsWith("input is int32"));
  EXPECT_THAT(refusal(DType::kFloat32, avg), StartsWith("output_gradient.data has 0 bytes"));
  EXPECT_THAT(refusal(DType::kFloat32, {.output_size = {1}}),
              StartsWith("return_indices is unset"));
  EXPECT_THAT(
      refusal(DType::kFloat32, {.reduction = Reduction::kAvg, .output_size = {1}, .ignore = 0}),
      StartsWith("ignore is set"));
}

}  // namespace
}  // namespace adaptpool::testing
