#include "adaptpool/operator.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"
#include "tests/core/reference.h"
#include "tests/core/simd_targets.h"

namespace adaptpool::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// With `order` from the outermost axis on, and every `steps`th element taken.
std::vector<int64_t> StridesOf(const TensorInfo& info, std::span<const int> order,
                               std::span<const int64_t> steps = {}) {
  std::vector<int64_t> strides(order.size());
  int64_t stride = SizeOf(info.dtype);
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride * (steps.empty() ? 1 : steps[i]);
    stride = std::abs(strides[order[i]]) * info.shape[order[i]];
  }
  return strides;
}

// Calls `visit(row-major offset, strided offset)` for each element.
template <class Visit>
void ForEachElement(const TensorInfo& info, std::span<const int64_t> strides, Visit visit) {
  const int64_t size = SizeOf(info.dtype);
  const int64_t count = *ByteSize(info) / size;
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (int64_t axis = std::ssize(strides) - 1, rest = i; axis >= 0; rest /= info.shape[axis--]) {
      offset += rest % info.shape[axis] * strides[axis];
    }
    visit(i * size, offset);
  }
}

void MakeRowMajor(Tensor& tensor, std::span<const int> order) {
  Tensor copy = Tensor::Allocate(tensor.info).value();
  ForEachElement(tensor.info, StridesOf(tensor.info, order), [&](int64_t to, int64_t from) {
    std::memcpy(copy.data.data() + to, tensor.data.data() + from, SizeOf(tensor.info.dtype));
  });
  tensor = std::move(copy);
}

TEST(Operator, MatchesTheReferenceForAnyStridesAndByteOrder) {
  JobGenerator generator(GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 1200; ++i) {
    const RandomJob job = generator.AnyJob(3'000);
    const TensorInfo& info = job.input.info;
    std::vector<int> order(info.shape.size());
    std::vector<int64_t> steps;
    for (int axis = 0; axis < std::ssize(order); ++axis) {
      order[axis] = axis;
      if (generator.OneIn(2)) std::swap(order[axis], order[generator.Between(0, axis)]);
      steps.push_back(i % 2 == 0 ? 1 : generator.OneOf({1, 1, -1, 2}));
    }
    const Storage storage = {StridesOf(info, order, steps), i % 5 == 0};
    Spec spec = job.spec;
    const bool at_run = spec.mask && generator.OneIn(2);
    if (at_run) spec.mask = {.tensor = {spec.mask->tensor.info, {}}, .given_at_run = true};
    const Operator op = Operator::Create(info, {&spec, 1}, storage).value();

    int64_t least = 0;
    int64_t most = 0;
    ForEachElement(info, storage.strides, [&](int64_t /*dense*/, int64_t offset) {
      least = std::min(least, offset);
      most = std::max(most, offset);
    });
    const GuardedBytes memory(most - least + SizeOf(info.dtype), generator.OneOf({0, -1}));
    std::byte* const first = memory.span().data() - least;
    ForEachElement(info, storage.strides, [&](int64_t from, int64_t to) {
      std::memcpy(first + to, job.input.data.data() + from, SizeOf(info.dtype));
      if (storage.big_endian) std::reverse(first + to, first + to + SizeOf(info.dtype));
    });
    std::vector<Result> results = AllocateResults(op.plans()).value();
    const auto mask = at_run ? job.spec.mask->tensor.data : std::span<const std::byte>();
    // The second run finds the tables that the first one left.
    for (int run = 0; run < 2; ++run) {
      ASSERT_EQ(op.Run(op.InputBytes(first), BuffersOf(results), {}, mask), absl::OkStatus());
    }

    Result& result = results[0];
    MakeRowMajor(result.output, op.axis_order());
    if (result.indices) MakeRowMajor(*result.indices, op.axis_order());
    if (result.counts) MakeRowMajor(*result.counts, op.axis_order());
    ASSERT_EQ(FindFault(job.input.view(), job.spec, result), "")
        << job.Describe() << " strides " << FormatShape(storage.strides);
  }
}

TEST(Operator, GathersALargeInputAPieceAtATime) {
  constexpr int64_t kLength = 1'500'001;
  std::vector<int32_t> cells(3 * kLength);
  std::iota(cells.begin(), cells.end(), 0);
  const Spec spec = {.output_size = {1}, .return_indices = true};
  const Operator op =
      Operator::Create({DType::kInt32, {2, kLength}}, {&spec, 1}, {{4, 12}}).value();
  std::vector<Result> results = AllocateResults(op.plans()).value();
  ASSERT_TRUE(
      op.Run(op.InputBytes(std::as_bytes(std::span(cells)).data()), BuffersOf(results)).ok());
  EXPECT_THAT(op.Describe(), HasSubstr("gathered"));
  EXPECT_THAT(results[0].output.values<int32_t>(), ElementsAre(4'500'000, 4'500'001));
}

TEST(Operator, ReadsChannelsLastWhereItLies) {
  const Spec spec = {.output_size = {2, 2}, .return_indices = true};
  const Operator op =
      Operator::Create({DType::kUInt8, {2, 3, 4, 5}}, {&spec, 1}, {{60, 1, 15, 3}}).value();
  EXPECT_THAT(op.axis_order(), ElementsAre(0, 2, 3, 1));
  EXPECT_THAT(op.Describe(), ::testing::Not(HasSubstr("gathered")));
}

TEST(Operator, RefusesStridesAndMasksThatDoNotFit) {
  const TensorInfo input = {DType::kUInt8, {3}};
  const Spec spec = {.output_size = {1}, .mask = {{.tensor = {input, {}}, .given_at_run = true}}};
  EXPECT_EQ(Operator::Create(input, {&spec, 1}, {{1, 1}}).status().message(),
            "strides is [1,1], which the input [3] cannot have");
  EXPECT_THAT(Operator::Create(input, {&spec, 1}, {{INT64_MIN}}).status().message(),
              HasSubstr("cannot have"));
  const Operator op = Operator::Create(input, {&spec, 1}, {{2}}).value();
  std::vector<Result> results = AllocateResults(op.plans()).value();
  const std::byte bytes[5] = {};
  EXPECT_EQ(op.Run({bytes, 3}, BuffersOf(results)).message(),
            "input.data has 3 bytes, but its strides span 5");
  EXPECT_THAT(op.Run(bytes, BuffersOf(results)).message(), HasSubstr("mask.data has 0 bytes"));
  EXPECT_THAT(Pool({input, {bytes, 3}}, spec).status().message(), HasSubstr("given_at_run"));
}

TEST(Operator, ServesManyThreadsAtOnce) {
  const Tensor input = JobGenerator(1).Elements({DType::kFloat32, {3, 300, 700}});
  const Spec spec = {.reduction = Reduction::kAvg, .output_size = {77, 90}};
  const Operator op = Operator::Create(input.info, {&spec, 1}).value();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::vector<Result> results = AllocateResults(op.plans()).value();
      for (int run = 0; run < 20; ++run)
        EXPECT_TRUE(op.Run(input.data.span(), BuffersOf(results)).ok());
      EXPECT_EQ(FindFault(input.view(), spec, results[0]), "");
    });
  }
}

class KernelChoice : public OnEachTarget {};

// So the property tests, which draw the same jobs, hold each kernel to the reference.
TEST_P(KernelChoice, RandomJobsReachEveryKernel) {
  std::string all;
  for (int i = 0; i < 4000; ++i) {
    const RandomJob job = generator_.AnyJob(12'000);
    all += Operator::Create(job.input.info, {&job.spec, 1})->Describe();
  }
  const Spec overview = {.reduction = Reduction::kAvg, .kernel = {2, 2}};
  all += Operator::Create({DType::kUInt8, {2, 128}}, {&overview, 1})->Describe();
  std::vector<std::string> kernels = {": reduce_rows;", "reduce_kept_rows", "then reduce_rows",
                                      "sliding",        "sorted in lanes",  "selected one by one"};
  kernels.emplace_back("reduce_weighed_rows");
  // With one lane, any number of channels fills a vector.
  if (GetParam() != HWY_SCALAR) {
    kernels.insert(kernels.end(),
                   {"wide_windows", "narrow_permute", "narrow_gather", "narrow_transposed",
                    "ranked lanes", "compact lanes", "halving"});
  }
  for (const std::string& kernel : kernels)
    EXPECT_NE(all.find(kernel), std::string::npos) << kernel;
}

ADAPTPOOL_RUN_ON_EACH_TARGET(KernelChoice);

}  // namespace
}  // namespace adaptpool::testing
