// Seeded properties of the engine, on every instruction set that the machine has.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "adaptpool/pool.h"
#include "adaptpool/stream.h"
#include "core/plan/plan_state.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"
#include "tests/core/reference.h"
#include "tests/core/simd_targets.h"

namespace adaptpool::testing {
namespace {

// Plain threads, which ThreadSanitizer can see into.
class PlainThreads : public Executor {
 public:
  explicit PlainThreads(int threads) : threads_(threads) {}
  int concurrency() const override { return threads_; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    std::atomic<int64_t> next = 0;
    std::vector<std::jthread> threads(threads_);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int64_t i = next++; i < count; i = next++) task(i);
      });
    }
  }

 private:
  int threads_;
};

bool SameBytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

bool SameBytes(Result& a, Result& b) {
  return SameBytes(a.buffers().output, b.buffers().output) &&
         SameBytes(a.buffers().indices, b.buffers().indices) &&
         SameBytes(a.buffers().counts, b.buffers().counts);
}

void CopyBytes(std::span<const std::byte> from, std::span<std::byte> to) {
  if (!from.empty()) std::memcpy(to.data(), from.data(), from.size());
}

// Results that show any output which is never written.
std::vector<Result> PoisonedResults(std::span<const Plan> plans, int poison) {
  std::vector<Result> results = AllocateResults(plans).value();
  for (const OutputBuffers& buffers : BuffersOf(results)) {
    for (const auto bytes : {buffers.output, buffers.indices, buffers.counts}) {
      if (!bytes.empty()) std::memset(bytes.data(), poison, bytes.size());
    }
  }
  return results;
}

Result RunPlan(const Plan& plan, std::span<const std::byte> input, Executor* executor = nullptr) {
  std::vector<Result> results = PoisonedResults({&plan, 1}, 0x5A);
  EXPECT_EQ(Run({&plan, 1}, input, BuffersOf(results), {executor}), absl::OkStatus());
  return std::move(results[0]);
}

class EngineProperty : public OnEachTarget {
 protected:
  // With blocks of a few elements, a small job has cuts on every axis.
  Plan PlanWithTinyBlocks(const TensorInfo& input, const Spec& spec) {
    const int64_t elements = std::max<int64_t>(*ByteSize(input) / SizeOf(input.dtype) / 200, 1);
    const int64_t block = elements * generator_.OneOf({1, 3, 10, 40, 100}) * SizeOf(input.dtype);
    return internal::CreatePlan(input, spec, block).value();
  }

  // Runs with the input and the outputs against guard pages, at any alignment.
  Result RunGuarded(const Plan& plan, std::span<const std::byte> input) {
    const auto gap = [&] { return generator_.OneOf({0, 0, -1, generator_.Between(1, 7)}); };
    Result result = std::move(PoisonedResults({&plan, 1}, 0x5A)[0]);
    const GuardedBytes in(input.size(), gap());
    const GuardedBytes output(result.buffers().output.size(), gap());
    const GuardedBytes indices(result.buffers().indices.size(), gap());
    CopyBytes(input, in.span());
    CopyBytes(result.buffers().output, output.span());
    CopyBytes(result.buffers().indices, indices.span());
    const OutputBuffers buffers = {output.span(), indices.span(), result.buffers().counts};
    EXPECT_EQ(adaptpool::Run({&plan, 1}, in.span(), {&buffers, 1}), absl::OkStatus());
    CopyBytes(output.span(), result.buffers().output);
    CopyBytes(indices.span(), result.buffers().indices);
    return result;
  }

  // Each chunk is a copy that lasts only for its call.
  std::vector<Result> RunAsStream(std::span<const Plan> plans, std::span<const std::byte> input,
                                  Executor* executor = nullptr) {
    std::vector<Result> results = PoisonedResults(plans, 0xC3);
    Stream stream = Stream::Create(plans, BuffersOf(results), {executor}).value();
    const int64_t longest = std::ssize(input) / generator_.OneOf({1, 4, 30}) + 1;
    while (!input.empty()) {
      const int64_t size = generator_.Between(0, generator_.OneIn(4) ? 9 : longest);
      const GuardedBytes chunk(std::min<size_t>(size, input.size()), size % 2 == 0 ? 0 : -1);
      CopyBytes(input.first(chunk.span().size()), chunk.span());
      EXPECT_EQ(stream.Append(chunk.span()), absl::OkStatus());
      input = input.subspan(chunk.span().size());
    }
    EXPECT_EQ(stream.Finish(), absl::OkStatus());
    return results;
  }

  void ExpectReferenceResults(WindowKind kind, int jobs) {
    for (int i = 0; i < jobs; ++i) {
      RandomJob job = generator_.Job(kind, i % 50 == 0 ? 400'000 : 12'000);
      const GuardedBytes mask(job.spec.mask ? job.spec.mask->tensor.data.size() : 0, 0);
      if (job.spec.mask) {
        CopyBytes(job.spec.mask->tensor.data, mask.span());
        job.spec.mask->tensor.data = mask.span();
      }
      const Plan plan = Plan::Create(job.input.info, job.spec).value();
      ASSERT_EQ(FindFault(job.input.view(), job.spec, RunGuarded(plan, job.input.data.span())), "")
          << job.Describe();
    }
  }

  // Pools the leading axes of each item.
  void ExpectReferenceAloneAndInABatch(DType dtype, int64_t items, std::vector<int64_t> item_shape,
                                       Spec spec) {
    TensorInfo info = {dtype, std::move(item_shape)};
    info.shape.insert(info.shape.begin(), items);
    const Tensor input = generator_.Elements(info);
    spec.axis = 1;
    generator_.ChooseSumming(dtype, spec);
    SCOPED_TRACE(DTypeName(dtype) + FormatShape(info.shape));
    Result all = RunGuarded(Plan::Create(info, spec).value(), input.data.span());
    ASSERT_EQ(FindFault(input.view(), spec, all), "");

    info.shape[0] = 1;
    Result one = Pool({info, input.data.span().first(input.data.size() / items)}, spec).value();
    const std::span<const std::byte> first = one.buffers().output;
    ASSERT_TRUE(SameBytes(first, all.buffers().output.first(first.size())));
  }
};

TEST_P(EngineProperty, AdaptivePoolsMatchTheReference) {
  ExpectReferenceResults(WindowKind::kAdaptive, 2500);
}

TEST_P(EngineProperty, FixedPoolsMatchTheReference) {
  ExpectReferenceResults(WindowKind::kFixed, 1500);
}

TEST_P(EngineProperty, LengthsMatchTheReference) {
  ExpectReferenceResults(WindowKind::kLengths, 400);
}

TEST_P(EngineProperty, SpansMatchTheReference) { ExpectReferenceResults(WindowKind::kSpans, 800); }

// A float32 holds only the even numbers there.
TEST_P(EngineProperty, CountsAreExactPastTwoToThe24) {
  constexpr int64_t kCells = (1 << 24) + 3;
  const std::vector<uint8_t> ones(kCells, 1);
  for (const int64_t min_count : {kCells, kCells + 1}) {
    const Result result = Pool({{DType::kUInt8, {kCells}}, std::as_bytes(std::span(ones))},
                               {.output_size = {1}, .return_counts = true, .min_count = min_count})
                              .value();
    EXPECT_EQ(result.counts->values<int64_t>()[0], kCells);
    EXPECT_EQ(result.output.values<uint8_t>()[0], min_count == kCells ? 1 : 0);
  }
}

TEST_P(EngineProperty, RegionsMatchTheReference) {
  ExpectReferenceResults(WindowKind::kRegions, 400);
}

TEST_P(EngineProperty, WindowsCutByBlocksMatchTheReference) {
  for (int i = 0; i < 800; ++i) {
    const RandomJob job = generator_.AnyJob(8'000);
    const Plan plan = PlanWithTinyBlocks(job.input.info, job.spec);
    ASSERT_EQ(FindFault(job.input.view(), job.spec, RunGuarded(plan, job.input.data.span())), "")
        << job.Describe();
  }
}

TEST_P(EngineProperty, BytesDoNotDependOnThreads) {
  for (int tested = 0; tested < 40;) {
    const RandomJob job = generator_.AnyJob(600'000);
    const Plan plan = generator_.OneIn(2) ? PlanWithTinyBlocks(job.input.info, job.spec)
                                          : Plan::Create(job.input.info, job.spec).value();
    // Smaller jobs never reach the executor.
    if (plan.cost().work < 150'000) continue;
    ++tested;
    PlainThreads threads(static_cast<int>(generator_.Between(2, 5)));
    Result alone = RunPlan(plan, job.input.data.span());
    Result threaded = RunPlan(plan, job.input.data.span(), &threads);
    ASSERT_TRUE(SameBytes(alone, threaded)) << job.Describe();
    ASSERT_TRUE(SameBytes(alone, RunAsStream({&plan, 1}, job.input.data.span(), &threads)[0]))
        << job.Describe();
  }
}

TEST_P(EngineProperty, BytesDoNotDependOnChunksOrOtherSpecs) {
  for (int i = 0; i < 400; ++i) {
    const RandomJob job = generator_.AnyJob(8'000);
    std::vector<Plan> plans = {i % 4 == 0 ? Plan::Create(job.input.info, job.spec).value()
                                          : PlanWithTinyBlocks(job.input.info, job.spec)};
    for (int64_t more = generator_.Between(0, 2); more > 0; --more) {
      plans.push_back(PlanWithTinyBlocks(job.input.info, generator_.AdaptiveSpec(job.input.info)));
    }
    std::vector<Result> streamed = RunAsStream(plans, job.input.data.span());
    std::vector<Result> together = PoisonedResults(plans, 0x77);
    ASSERT_EQ(adaptpool::Run(plans, job.input.data.span(), BuffersOf(together)), absl::OkStatus());
    for (size_t p = 0; p < plans.size(); ++p) {
      Result alone = RunPlan(plans[p], job.input.data.span());
      ASSERT_TRUE(SameBytes(alone, streamed[p])) << job.Describe() << ", plan " << p;
      ASSERT_TRUE(SameBytes(alone, together[p])) << job.Describe() << ", plan " << p;
    }
  }
}

TEST_P(EngineProperty, BytesDoNotDependOnTheRestOfTheBatch) {
  for (int i = 0; i < 600; ++i) {
    const RandomJob job = generator_.Job(static_cast<WindowKind>(i % 4), 20'000);
    const Plan plan = Plan::Create(job.input.info, job.spec).value();
    if (plan.first_axis() == 0) continue;
    Result all = RunPlan(plan, job.input.data.span());

    const int64_t items = job.input.info.shape[0];
    const int64_t item = generator_.Between(0, items - 1);
    const auto part = [&](std::span<const std::byte> bytes) {
      return bytes.subspan(bytes.size() / items * item, bytes.size() / items);
    };
    TensorInfo info = job.input.info;
    info.shape[0] = 1;
    Spec spec = job.spec;
    if (spec.lengths) spec.lengths = {{(*spec.lengths)[item]}};
    if (spec.mask && std::ssize(spec.mask->tensor.info.shape) > plan.pooled_axes()) {
      spec.mask->tensor.info.shape[0] = 1;
      spec.mask->tensor.data = part(spec.mask->tensor.data);
    }
    if (spec.weights && std::ssize(spec.weights->tensor.info.shape) > plan.pooled_axes() &&
        std::exchange(spec.weights->tensor.info.shape[0], 1) > 1) {
      spec.weights->tensor.data = part(spec.weights->tensor.data);
    }
    Result one = Pool({info, part(job.input.data.span())}, spec).value();
    ASSERT_TRUE(SameBytes(one.buffers().output, part(all.buffers().output))) << job.Describe();
    ASSERT_TRUE(SameBytes(one.buffers().indices, part(all.buffers().indices))) << job.Describe();
  }
}

TEST_P(EngineProperty, AnOutputSizeOfZeroGivesAnEmptyResultWhateverTheArithmetic) {
  for (int i = 0; i < 2000; ++i) {
    const DType dtype = kAllDTypes[i % std::size(kAllDTypes)];
    const Tensor input = Tensor::Allocate({dtype, {2, 5, 6}}).value();
    Spec spec = generator_.AnyReduction();
    spec.output_size = {generator_.Between(0, 3), 0};
    if (generator_.OneIn(2)) std::swap(spec.output_size[0], spec.output_size[1]);
    if (generator_.OneIn(2)) spec.lengths = {{4, 5}};
    generator_.ChooseSumming(dtype, spec);
    const absl::StatusOr<Result> result = Pool(input.view(), spec);
    ASSERT_EQ(result.status(), absl::OkStatus());
    ASSERT_THAT(result->output.info.shape,
                ::testing::ElementsAre(2, spec.output_size[0], spec.output_size[1]));
  }
}

TEST_P(EngineProperty, AnEvenLengthByAreaDoesNotDependOnAnUnevenOneBesideIt) {
  for (int i = 0; i < 20; ++i) {
    const Tensor input = generator_.Elements({DType::kFloat32, {2, 100, 70}});
    Spec spec = {.reduction = Reduction::kAvg, .output_size = {2}};
    spec.axis = 1;
    spec.windows = WindowRule::kArea;
    spec.lengths = {{90, 90}};
    Result even = Pool(input.view(), spec).value();
    spec.lengths = {{90, 91}};
    Result uneven = Pool(input.view(), spec).value();
    const size_t bytes = even.output.data.size() / 2;
    ASSERT_TRUE(
        SameBytes(even.buffers().output.first(bytes), uneven.buffers().output.first(bytes)));
  }
}

// Small random jobs seldom have windows or rows long enough to be read as several streams.
TEST_P(EngineProperty, LongWindowsMatchTheReferenceAloneAndInABatch) {
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{2'611, 1}, {2}},      {{9'001, 2}, {7}},      {{1'201, 3}, {1}},
      {{140'003, 1}, {1}},    {{151, 300}, {1}},      {{20, 1'100}, {2}},
      {{150, 61, 1}, {1, 9}}, {{21, 23, 19}, {2, 3}}, {{5, 300, 20}, {1, 2}}};
  for (const auto& [item_shape, size] : jobs) {
    for (const DType dtype : kAllDTypes) {
      Spec spec = generator_.AnyReduction();
      spec.output_size = size;
      ExpectReferenceAloneAndInABatch(dtype, item_shape[0] > 100'000 ? 2 : 5, item_shape, spec);
    }
  }
}

TEST_P(EngineProperty, LongWindowsWithCellsLeftOutMatchTheReference) {
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{2, 140'003, 1}, {2}},
      {{3, 1'500, 70}, {1}},
      {{2, 300, 310, 1}, {2, 15}},
      {{2, 90, 200, 3}, {1, 2}}};
  for (const auto& [shape, size] : jobs) {
    for (const DType dtype : kAllDTypes) {
      RandomJob job = {generator_.Elements({dtype, shape}), generator_.AnyReduction()};
      job.spec.output_size = size;
      job.spec.axis = 1;
      generator_.ChooseSumming(dtype, job.spec);
      generator_.LeaveCellsOut(job.input, 1, static_cast<int>(size.size()), job.spec);
      ASSERT_EQ(FindFault(job.input.view(), job.spec, Pool(job.input.view(), job.spec).value()), "")
          << job.Describe();
    }
  }
}

TEST_P(EngineProperty, WideMovingModesAndMediansMatchTheReferenceWholeAndInChunks) {
  // The first and third take several tiles. The second is taller than its input, and the sixth
  // deeper. The last two have the most rows that a histogram counts, and one more.
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{1, 8'400, 1}, {128}},          {{3, 5, 60, 2}, {11, 30}},     {{1, 90, 100, 1}, {12, 11}},
      {{2, 14, 45, 5}, {12, 12}},      {{2, 5, 6, 40, 1}, {4, 4, 9}}, {{1, 2, 9, 40, 1}, {6, 3, 9}},
      {{1, 3, 85, 24, 1}, {3, 85, 4}}, {{1, 256, 24, 1}, {256, 4}}};
  for (const auto& [shape, kernel] : jobs) {
    const bool is_tall = kernel.back() == 4;
    for (int turn = is_tall ? 4 : 0; turn < 8; ++turn) {
      const DType byte = generator_.OneIn(2) ? DType::kInt8 : DType::kUInt8;
      const DType dtype =
          turn < 4 ? kAllDTypes[generator_.Between(0, std::ssize(kAllDTypes) - 1)] : byte;
      RandomJob job = {
          generator_.Elements({dtype, shape}),
          {.reduction = turn < 6 ? Reduction::kMedian : Reduction::kMode, .kernel = kernel}};
      if (is_tall) std::ranges::fill(job.input.data.span(), std::byte{7});
      job.spec.axis = 1;
      job.spec.return_counts = generator_.OneIn(2);
      job.spec.ceil_mode = generator_.OneIn(2);
      for (const int64_t width : kernel) {
        job.spec.stride.push_back(is_tall ? 1 : generator_.OneOf({1, 1, 2}));
        job.spec.padding.push_back(is_tall ? 0 : width / generator_.Between(2, 3));
      }
      const int axes = static_cast<int>(kernel.size());
      if (turn % 2 == 1) generator_.LeaveCellsOut(job.input, 1, axes, job.spec);
      Result whole =
          RunGuarded(Plan::Create(job.input.info, job.spec).value(), job.input.data.span());
      ASSERT_EQ(FindFault(job.input.view(), job.spec, whole), "") << job.Describe();
      const Plan plan = PlanWithTinyBlocks(job.input.info, job.spec);
      ASSERT_TRUE(SameBytes(whole, RunAsStream({&plan, 1}, job.input.data.span())[0]))
          << job.Describe();
    }
  }
}

// Padding makes some windows start after the next one does.
TEST_P(EngineProperty, LongRowsOfDilatedWindowsMatchTheReferenceAloneAndInABatch) {
  for (int i = 0; i < 60; ++i) {
    const int64_t kernel = generator_.Between(2, 7);
    const int64_t dilation = generator_.OneOf({2, 3, 7, 30});
    Spec spec = generator_.AnyReduction();
    spec.kernel = {kernel};
    spec.dilation = {dilation};
    spec.stride = {generator_.Between(1, 3)};
    spec.padding = {generator_.Between(0, (kernel - 1) * dilation / 2)};
    if (spec.reduction == Reduction::kAvg) spec.count_padding = generator_.OneIn(2);
    ExpectReferenceAloneAndInABatch(kAllDTypes[i % std::size(kAllDTypes)], 17,
                                    {generator_.Between(200, 300), generator_.OneOf({1, 1, 2, 3})},
                                    spec);
  }
}

// Small random jobs seldom have enough planes to be transposed whole, or rows that are padded in
// scratch.
TEST_P(EngineProperty, ManyNarrowWindowsMatchTheReferenceAloneAndInABatch) {
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{38, 50}, {25, 25}}, {{28, 28}, {7, 7}}, {{14, 14}, {32, 32}}, {{41, 12}, {5, 50}},
      {{23, 19}, {3, 4}},   {{700}, {512}},     {{3, 512}, {2, 100}}, {{5, 30, 3}, {2, 7}}};
  for (const auto& [item_shape, size] : jobs) {
    for (const DType dtype : kAllDTypes) {
      Spec spec = generator_.AnyReduction();
      spec.output_size = size;
      ExpectReferenceAloneAndInABatch(dtype, generator_.Between(32, 40), item_shape, spec);
    }
  }
}

// Here the second pass depends on the dtype, the channels, the windows' width and the rows.
TEST_P(EngineProperty, ImagesOfFewChannelsMatchTheReferenceAloneAndInABatch) {
  for (int64_t channels = 1; channels <= 8; ++channels) {
    for (const DType dtype : kAllDTypes) {
      for (int turn = 0; turn < (SizeOf(dtype) == 1 ? 8 : 2); ++turn) {
        Spec spec = generator_.AnyReduction();
        spec.return_indices = false;
        spec.output_size = {generator_.Between(1, 3), generator_.Between(2, 24)};
        const int64_t width = generator_.Between(3, 14 * spec.output_size[1]);
        ExpectReferenceAloneAndInABatch(dtype, generator_.Between(2, 9),
                                        {generator_.Between(1, 9), width, channels}, spec);
      }
    }
  }
}

TEST_P(EngineProperty, OverviewsMatchTheReferenceAloneAndInABatch) {
  for (int i = 0; i < 240; ++i) {
    const DType dtype =
        std::array{DType::kUInt8, DType::kInt8, DType::kUInt16, DType::kInt16}[i % 4];
    const int64_t height = generator_.OneOf({1, 2, 2, 3, 8, 64, 70});
    const Spec spec{.reduction = Reduction::kAvg,
                    .kernel = {height, generator_.OneOf({2, 2, 4, 8, 16, 64})},
                    .ceil_mode = true};
    const int64_t width =
        generator_.Between(128, height < 8 ? 2'200 : 200) & (i % 3 == 0 ? -1 : -spec.kernel[1]);
    ExpectReferenceAloneAndInABatch(
        dtype, 2, {height + generator_.OneOf({0, 0, 1, 2}), width, i / 4 % 4 + 1}, spec);
  }
}

TEST_P(EngineProperty, AnEnvelopeHasTheBytesOfItsMinAndItsMax) {
  for (int i = 0; i < 120; ++i) {
    const int64_t length = generator_.Between(9'000, i % 10 == 0 ? 300'000 : 25'000);
    const Tensor input =
        generator_.Elements({kAllDTypes[i % 12], {generator_.Between(1, 2), length}});
    Spec spec{.output_size = {generator_.Between(1, 5)}, .return_indices = generator_.OneIn(2)};
    const int64_t block = generator_.OneOf({40'000, internal::kBlockBytes});
    std::vector<Plan> plans;
    for (const Reduction reduction : {Reduction::kMin, Reduction::kMax}) {
      spec.reduction = reduction;
      plans.push_back(internal::CreatePlan(input.info, spec, block).value());
    }
    std::vector<Result> together = PoisonedResults(plans, 0x77);
    ASSERT_EQ(adaptpool::Run(plans, input.data.span(), BuffersOf(together)), absl::OkStatus());
    std::vector<Result> streamed = RunAsStream(plans, input.data.span());
    for (size_t p = 0; p < plans.size(); ++p) {
      Result alone = RunPlan(plans[p], input.data.span());
      ASSERT_TRUE(SameBytes(alone, together[p])) << i;
      ASSERT_TRUE(SameBytes(alone, streamed[p])) << i;
    }
  }
}

// The tiles of a long row share their tables wherever their windows are alike.
TEST_P(EngineProperty, NarrowWindowsOfLongRowsMatchTheReference) {
  const std::vector<Spec> specs = {{.output_size = {37'500}},
                                   {.output_size = {50'003}},
                                   {.output_size = {149'999}},
                                   {.output_size = {200'000}},
                                   {.kernel = {3}, .stride = {2}, .padding = {1}},
                                   {.kernel = {4}, .stride = {1}, .padding = {2}}};
  const std::vector<DType> dtypes = {DType::kFloat32, DType::kFloat64, DType::kInt16};
  for (size_t i = 0; Spec spec : specs) {
    const Spec reduction = generator_.AnyReduction();
    spec.reduction = reduction.reduction;
    spec.return_indices = reduction.return_indices;
    spec.count_padding = false;
    ExpectReferenceAloneAndInABatch(dtypes[i++ % dtypes.size()], 2, {150'000}, spec);
  }
}

TEST_P(EngineProperty, SlidingWindowsMatchTheReferenceWhereverBlocksCutThem) {
  for (int tested = 0; tested < 300;) {
    RandomJob job = generator_.Job(WindowKind::kFixed, 6'000);
    for (int64_t& stride : job.spec.stride) stride = generator_.OneOf({1, 1, 1, 2, 3});
    const absl::StatusOr<Plan> whole = Plan::Create(job.input.info, job.spec);
    if (!whole.ok() || internal::Overlap(whole->state().layout()) < (tested % 3 == 0 ? 32 : 3) ||
        whole->cost().work > 20'000)
      continue;
    const Plan plan = ++tested % 2 == 0 ? *whole : PlanWithTinyBlocks(job.input.info, job.spec);
    Result result = RunGuarded(plan, job.input.data.span());
    ASSERT_EQ(FindFault(job.input.view(), job.spec, result), "") << job.Describe();
    ASSERT_TRUE(SameBytes(result, RunAsStream({&plan, 1}, job.input.data.span())[0]))
        << job.Describe();
  }
}

// A max is slid in other steps than its counts, and may lag behind them.
TEST_P(EngineProperty, SlidingMaximaWithCountsMatchTheReferenceAtAnyWidth) {
  for (int64_t width = 3; width <= 40; ++width) {
    const TensorInfo info = {DType::kFloat32, {2, 9, 8, width}};
    std::vector<float> cells(ByteSize(info).value() / sizeof(float));
    std::iota(cells.begin(), cells.end(), 0.0F);
    const TensorView input = {info, std::as_bytes(std::span(cells))};
    const Spec spec{.kernel = {7, 2, 3}, .stride = {1, 1, 1}, .padding = {2, 1, 0}, .ignore = 0};
    ASSERT_EQ(FindFault(input, spec, Pool(input, spec).value()), "") << width;
  }
}

TEST_P(EngineProperty, SlidingWindowsOfSeveralTilesMatchTheReferenceAloneAndInABatch) {
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{70'001}, {11}}, {{150, 700}, {3, 4}}, {{9, 10, 300}, {5, 3}}};
  for (const auto& [item_shape, kernel] : jobs) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kUInt16}) {
      Spec spec = generator_.AnyReduction();
      spec.kernel = kernel;
      spec.stride = spec.padding = std::vector<int64_t>(kernel.size(), 1);
      spec.count_padding = generator_.OneIn(2);
      ExpectReferenceAloneAndInABatch(dtype, 2, item_shape, spec);
    }
  }
}

// Small random jobs seldom have a square window, and rows long enough to be sorted where they lie.
TEST_P(EngineProperty, ModesAndMediansOfSmallWindowsMatchTheReference) {
  const std::vector<std::vector<int64_t>> kernels = {{1, 1, 3}, {1, 2, 2}, {2, 2, 2}, {1, 3, 3},
                                                     {1, 4, 4}, {1, 5, 5}, {3, 3, 3}, {1, 11, 11}};
  for (const std::vector<int64_t>& kernel : kernels) {
    for (int turn = 0; turn < 24; ++turn) {
      const int64_t stride = generator_.OneOf({1, 2, kernel[2]});
      const int64_t channels = generator_.OneOf({1, 1, 1, 1, 2, 3, 66});
      const int64_t width = channels > 3 ? 13 : generator_.Between(130, 200);
      RandomJob job = {
          generator_.Elements({kAllDTypes[turn % 12], {kernel[0], kernel[1] + 1, width, channels}}),
          {.reduction = generator_.OneIn(2) ? Reduction::kMode : Reduction::kMedian,
           .axis = 0,
           .kernel = kernel,
           .stride = {1, kernel[1], stride},
           .padding = {0, 0, generator_.Between(0, 1)},
           .ceil_mode = generator_.OneIn(2),
           .return_counts = generator_.OneIn(6)}};
      if (generator_.OneIn(5)) generator_.LeaveCellsOut(job.input, 0, 3, job.spec);
      const Plan plan = Plan::Create(job.input.info, job.spec).value();
      ASSERT_EQ(FindFault(job.input.view(), job.spec, RunGuarded(plan, job.input.data.span())), "")
          << job.Describe();
    }
  }
}

// A running sum would drift, and the inf would spoil all that follows it.
TEST_P(EngineProperty, AWideMovingMeanStaysWithinTheBoundAndForgetsAnInf) {
  constexpr int64_t kKernel = 299'999;
  std::vector<float> cells(700'000, 0.1F);
  cells[5] = INFINITY;
  const Spec spec{.reduction = Reduction::kAvg, .kernel = {kKernel}, .stride = {1}};
  const Result means =
      Pool({{DType::kFloat32, {std::ssize(cells)}}, std::as_bytes(std::span(cells))}, spec).value();
  const auto [least, most] = std::ranges::minmax(means.output.values<float>().subspan(6));
  EXPECT_EQ(means.output.values<float>()[5], INFINITY);
  EXPECT_NEAR(least, 0.1F, 32 * 0x1p-23 * 0.1);
  EXPECT_NEAR(most, 0.1F, 32 * 0x1p-23 * 0.1);
}

TEST_P(EngineProperty, WindowsFarApartMatchTheReference) {
  for (const DType dtype : kAllDTypes) {
    Spec spec = generator_.AnyReduction();
    spec.kernel = {2, 3};
    spec.stride = {3, generator_.Between(5, 60)};
    ExpectReferenceAloneAndInABatch(dtype, 9, {8, 300}, spec);
  }
}

// Narrow elements share a lane with their positions, if all of a tile's fit 15 bits.
TEST_P(EngineProperty, IndicesOfNarrowElementsPassFifteenBits) {
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{32'768}, {400}},    {{32'769}, {400}},    {{140'000}, {1'700}},
      {{128, 256}, {1, 9}}, {{129, 255}, {1, 9}}, {{250, 260}, {50, 40}}};
  for (const auto& [item_shape, size] : jobs) {
    for (const DType dtype : kAllDTypes) {
      if (SizeOf(dtype) > 2) continue;
      const Spec spec{.reduction = generator_.OneIn(4) ? Reduction::kMin : Reduction::kMax,
                      .output_size = size,
                      .return_indices = true};
      ExpectReferenceAloneAndInABatch(dtype, 1, item_shape, spec);
    }
  }
}

// There a NaN hands the rest of a tile to the other kernels, and zeros of both signs tie.
TEST_P(EngineProperty, SixteenBitFloatsKeepTheirZerosAndARareNaN) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const int64_t infinity = dtype == DType::kFloat16 ? 0x7C00 : 0x7F80;
    for (const std::vector<int64_t>& size : {std::vector<int64_t>{7, 7}, {3, 19}, {1, 1}}) {
      std::vector<uint16_t> bits(size_t{150} * 19 * 19);
      for (uint16_t& element : bits) {
        const int64_t magnitude = generator_.OneOf({0, 0, 1, infinity - 1, infinity});
        element = magnitude | (generator_.OneIn(magnitude == 0 ? 2 : 30) ? 0 : 0x8000);
      }
      const int64_t at = generator_.Between(0, std::ssize(bits) - 2);
      bits[at] = 0xFFFF;
      bits[at + 1] = infinity + 1;
      const TensorView input = {{dtype, {150, 19, 19}}, std::as_bytes(std::span(bits))};
      const Spec spec{.output_size = size, .return_indices = true};
      ASSERT_EQ(FindFault(input, spec, Pool(input, spec).value()), "") << DTypeName(dtype);
    }
  }
}

// A large job's outputs are written past the caches. Here it is copies of a small one.
TEST_P(EngineProperty, OutputsTooLargeForTheCachesAreTheSameBytes) {
  constexpr int64_t kCopies = 200;
  for (const auto& [dtype, spec] :
       {std::pair(DType::kFloat64, Spec{.reduction = Reduction::kAvg, .output_size = {16, 200}}),
        std::pair(DType::kFloat16, Spec{.output_size = {31, 96}, .return_indices = true})}) {
    const Tensor part = generator_.Elements({dtype, {7, 20, 1600 / SizeOf(dtype)}});
    Tensor whole = Tensor::Allocate({dtype, {7 * kCopies, 20, 1600 / SizeOf(dtype)}}).value();
    for (int64_t i = 0; i < kCopies; ++i) {
      CopyBytes(part.data.span(), whole.data.span().subspan(i * part.data.size()));
    }
    Result few = Pool(part.view(), spec).value();
    ASSERT_EQ(FindFault(part.view(), spec, few), "");
    PlainThreads threads(2);
    Result all = RunPlan(Plan::Create(whole.info, spec).value(), whole.data.span(), &threads);
    for (const auto member : {&OutputBuffers::output, &OutputBuffers::indices}) {
      const std::span<const std::byte> expected = few.buffers().*member;
      for (int64_t i = 0; i < kCopies; ++i) {
        ASSERT_TRUE(SameBytes(
            expected, (all.buffers().*member).subspan(i * expected.size(), expected.size())));
      }
    }
  }
}

// Each window is one cell short of a tie, or on it, and as large as its kind of lane allows or
// larger.
TEST_P(EngineProperty, RoundedMeansOfLargeWindowsAreExact) {
  const auto expect = [&]<typename T>(DType dtype, T most, int64_t cells) {
    std::vector<T> values(3 * cells, most);
    for (int64_t i = 0; i < 3; ++i) std::fill_n(&values[i * cells], cells / 2 + i - 1, most - 1);
    const Result means =
        Pool({{dtype, {3, cells}}, std::as_bytes(std::span(values))},
             {.reduction = Reduction::kAvg, .output_size = {1}, .output_dtype = dtype})
            .value();
    const std::vector<T> expected = {most, static_cast<T>(most - 1), static_cast<T>(most - 1)};
    EXPECT_TRUE(std::ranges::equal(means.output.values<T>(), expected))
        << DTypeName(dtype) << " " << cells;
  };
  for (const int64_t cells : {2, 128, 130, 32'768, 70'000, 1 << 20, 3'000'000}) {
    expect(DType::kUInt8, uint8_t{UINT8_MAX}, cells);
    expect(DType::kUInt16, uint16_t{UINT16_MAX}, cells);
    expect(DType::kUInt32, uint32_t{UINT32_MAX}, cells);
    if (cells < 100'000) expect(DType::kUInt64, uint64_t{UINT64_MAX}, cells);
  }
}

TEST_P(EngineProperty, TinyWeightsBesideLargeOnesLoseNoDigits) {
  const std::vector<double> cells = {1e300, 1e300, 0.3, 0.7};
  const TensorView input = {{DType::kFloat64, {4}}, std::as_bytes(std::span(cells))};
  for (const auto& [large, tiny] : {std::pair(1.0, 5e-324), {1e300, 1e-30}}) {
    const std::vector<double> weights = {large, large, tiny, 3 * tiny};
    const Spec spec{.reduction = Reduction::kAvg,
                    .output_size = {2},
                    .weights = Weights{{input.info, std::as_bytes(std::span(weights))}}};
    EXPECT_EQ(FindFault(input, spec, Pool(input, spec).value()), "") << large;
  }
}

TEST_P(EngineProperty, AWeightedSumIsRightWhereItsProductsOverflow) {
  const auto sums = []<typename T>(DType dtype, const std::vector<T>& cells, int64_t size) {
    const std::vector<double> weight = {0x1.8p1023};
    const Spec spec{.reduction = Reduction::kSum,
                    .output_size = {size},
                    .windows = WindowRule::kArea,
                    .weights = Weights{{{DType::kFloat64, {1}}, std::as_bytes(std::span(weight))}}};
    const Result result =
        Pool({{dtype, {std::ssize(cells)}}, std::as_bytes(std::span(cells))}, spec).value();
    return std::vector(result.output.values<double>().begin(),
                       result.output.values<double>().end());
  };
  using Doubles = std::vector<double>;
  EXPECT_EQ(sums(DType::kFloat64, Doubles{0x1p999, -0x1p999, 0x1p999, -0x1p1000}, 2),
            (Doubles{0, -INFINITY}));
  EXPECT_EQ(sums(DType::kInt8, std::vector<int8_t>{3, -2, 3, -1}, 2),
            (Doubles{0x1.8p1023, INFINITY}));

  // By area, a share times a weight may overflow, however small the cell.
  for (int i = 0; i < 100; ++i) {
    RandomJob job = generator_.Job(WindowKind::kAdaptive, 2'000);
    if (i % 2 == 0 && IsFloat(job.input.info.dtype)) {
      for (size_t at = 0; at < job.input.data.size(); at += SizeOf(job.input.info.dtype))
        ASSERT_TRUE(StoreFromDouble(job.input.info.dtype, 1e-300, job.input.data.data() + at));
    }
    const std::vector<double> weight = {0x1.Fp1023};
    const TensorInfo one = {DType::kFloat64, std::vector<int64_t>(job.input.info.shape.size(), 1)};
    job.spec.reduction = Reduction::kSum;
    job.spec.return_indices = false;
    job.spec.output_dtype = DType::kFloat64;
    job.spec.windows = WindowRule::kArea;
    job.spec.weights = Weights{{one, std::as_bytes(std::span(weight))}};
    const Result result =
        RunGuarded(PlanWithTinyBlocks(job.input.info, job.spec), job.input.data.span());
    ASSERT_EQ(FindFault(job.input.view(), job.spec, result), "") << job.Describe();
  }
}

// Both passes may add bytes in 16 bits.
TEST_P(EngineProperty, SumsOfBytesDoNotWrap) {
  for (const auto& [rows, width] :
       {std::pair(128, 2), {129, 2}, {300, 2}, {64, 2}, {65, 2}, {16, 8}, {43, 3}}) {
    const std::vector<uint8_t> bytes(size_t{20} * rows * 35 * width, 255);
    const TensorView input = {{DType::kUInt8, {20, rows, int64_t{35} * width}},
                              std::as_bytes(std::span(bytes))};
    const Spec spec{.reduction = Reduction::kAvg, .output_size = {1, 35}};
    const Result means = Pool(input, spec).value();
    for (const float mean : means.output.values<float>()) ASSERT_EQ(mean, 255) << rows;
  }
}

template <typename Bits>
void ExpectMeansOfEqualCells(DType dtype, Bits cell, Bits expected) {
  const std::vector<Bits> cells(size_t{20} * 12 * 96, cell);
  const TensorView input = {{dtype, {20, 12, 96}}, std::as_bytes(std::span(cells))};
  for (const std::vector<int64_t>& size : {std::vector<int64_t>{12, 96}, {6, 48}, {4, 7}, {1, 1}}) {
    Result means = Pool(input, {.reduction = Reduction::kAvg, .output_size = size}).value();
    const std::vector<Bits> all(20 * size[0] * size[1], expected);
    EXPECT_TRUE(SameBytes(means.buffers().output, std::as_bytes(std::span(all))))
        << DTypeName(dtype) << " " << cell << " to " << FormatShape(size);
  }
}

template <typename Bits>
void ExpectOneZeroAndOneNaN(DType dtype, Bits infinity, Bits quiet_nan) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  ExpectMeansOfEqualCells<Bits>(dtype, kSign, 0);
  ExpectMeansOfEqualCells<Bits>(dtype, kSign | quiet_nan | 0x15, quiet_nan);
  ExpectMeansOfEqualCells<Bits>(dtype, infinity | 1, quiet_nan);
}

// PyTorch's sums start from zero.
TEST_P(EngineProperty, MeansHaveOneZeroAndOneNaN) {
  ExpectOneZeroAndOneNaN<uint16_t>(DType::kFloat16, 0x7C00, 0x7E00);
  ExpectOneZeroAndOneNaN<uint16_t>(DType::kBFloat16, 0x7F80, 0x7FC0);
  ExpectOneZeroAndOneNaN<uint32_t>(DType::kFloat32, 0x7F80'0000, 0x7FC0'0000);
  ExpectOneZeroAndOneNaN<uint64_t>(DType::kFloat64, 0x7FF0'0000'0000'0000, 0x7FF8'0000'0000'0000);
}

// Alone, each of the item's rows is read in place. In a batch they are first widened in scratch.
TEST_P(EngineProperty, BytesDoNotDependOnWhetherARowIsReadInPlace) {
  const Spec spec{.reduction = Reduction::kAvg, .kernel = {1, 32'768}, .stride = {2, 8'192}};
  Tensor input = Tensor::Allocate({DType::kUInt16, {8, 3, 40'960}}).value();
  for (std::byte& byte : input.data.span())
    byte = static_cast<std::byte>(generator_.Between(0, 255));
  Result all = Pool(input.view(), spec).value();
  const size_t item_bytes = input.data.size() / 8;
  for (size_t item = 0; item < 8; ++item) {
    const auto bytes = input.data.span().subspan(item * item_bytes, item_bytes);
    Result one = Pool({{DType::kUInt16, {1, 3, 40'960}}, bytes}, spec).value();
    const std::span<const std::byte> alone = one.buffers().output;
    ASSERT_TRUE(SameBytes(alone, all.buffers().output.subspan(item * alone.size(), alone.size())));
  }
}

// Zero-mean noise hides the drift of a running sum. These two inputs do not.
TEST_P(EngineProperty, LongMeansStayWithinTheBound) {
  const std::vector<std::pair<std::vector<int64_t>, std::vector<int64_t>>> jobs = {
      {{1, 700'001, 1}, {1}},     {{1, 200'003, 3}, {2}},
      {{1, 40'001, 17}, {1}},     {{1, 20'001, 31, 1}, {1, 2}},
      {{1, 700, 901, 1}, {1, 2}}, {{1, 61, 62, 63, 1}, {2, 2, 2}},
      {{1, 16, 32, 1}, {1, 1}},   {{1, 3, 600, 1000, 1}, {1, 1, 40}},
      {{1, 1'500, 300}, {1}},     {{1, 128, 223, 1}, {1, 1}},
      {{1, 128, 128, 20}, {1, 2}}};
  for (const auto& [shape, size] : jobs) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const double just_lost = dtype == DType::kFloat32 ? 0x1.fp-25 : 0x1.fp-54;
      for (const auto& [first, rest] : {std::pair(0.1, 0.1), std::pair(1.0, just_lost)}) {
        Tensor input = Tensor::Allocate({dtype, shape}).value();
        const size_t bytes = SizeOf(dtype);
        for (size_t i = 0; i < input.data.size(); i += bytes) {
          ASSERT_TRUE(StoreFromDouble(dtype, i == 0 ? first : rest, input.data.data() + i));
        }
        const Spec spec{.reduction = Reduction::kAvg, .output_size = size, .axis = 1};
        ASSERT_EQ(FindFault(input.view(), spec, Pool(input.view(), spec).value()), "")
            << DTypeName(dtype) << FormatShape(shape);
      }
    }
  }
}

// The first is netCDF's fill value for float32. The others overflow at the first addition, or only
// as blocks are merged.
TEST_P(EngineProperty, MeansOfFiniteCellsAreFinite) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kBFloat16}) {
    const double most = LargestFinite(dtype);
    for (const auto& [even, odd] :
         {std::pair(most / 34.13, most / 34.13), {most, most}, {most, -most}, {most / 5e4, 1}}) {
      for (const int64_t length : {64, 200'000}) {
        Tensor input = Tensor::Allocate({dtype, {length}}).value();
        for (int64_t i = 0; i < length; ++i) {
          ASSERT_TRUE(StoreFromDouble(dtype, i % 2 == 0 ? even : odd,
                                      input.data.data() + i * SizeOf(dtype)));
        }
        const Spec spec{.reduction = Reduction::kAvg, .output_size = {1}};
        const Plan plan = PlanWithTinyBlocks(input.info, spec);
        PlainThreads threads(2);
        Result in_blocks = RunPlan(plan, input.data.span(), &threads);
        SCOPED_TRACE(::testing::Message()
                     << DTypeName(dtype) << " " << length << " of " << even << ", " << odd);
        EXPECT_EQ(FindFault(input.view(), spec, Pool(input.view(), spec).value()), "");
        EXPECT_EQ(FindFault(input.view(), spec, in_blocks), "");
        EXPECT_TRUE(SameBytes(in_blocks, RunAsStream({&plan, 1}, input.data.span())[0]));
      }
    }
  }
}

// Every bit pattern comes through a max of one cell, and the mean of each pair of neighbours, which
// is a tie, rounds to the even one.
TEST_P(EngineProperty, SixteenBitFloatsConvertExactly) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    std::vector<uint16_t> bits(1 << 16);
    for (size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<uint16_t>(i);
    const TensorView input = {{dtype, {std::ssize(bits)}}, std::as_bytes(std::span(bits))};
    const Spec keep{.output_size = {kKeepSize}, .return_indices = true};
    ASSERT_EQ(FindFault(input, keep, Pool(input, keep).value()), "");

    const Result means =
        Pool(input, Spec{.reduction = Reduction::kAvg, .kernel = {2}, .stride = {1}}).value();
    const size_t finite = dtype == DType::kFloat16 ? 0x7BFF : 0x7F7F;
    for (size_t i = 0; i < finite; ++i) {
      ASSERT_EQ(means.output.values<uint16_t>()[i], i + i % 2) << DTypeName(dtype);
    }
  }
}

ADAPTPOOL_RUN_ON_EACH_TARGET(EngineProperty);

}  // namespace
}  // namespace adaptpool::testing
