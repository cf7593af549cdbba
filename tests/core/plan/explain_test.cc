#include "adaptpool/explain.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "adaptpool/pool.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"

namespace adaptpool {
namespace {

AxisExplanation ExplainOne(int64_t length, int64_t outputs) {
  return Explain({&length, 1}, {&outputs, 1}).value()[0];
}

Window AdaptiveWindow(int64_t i, int64_t length, int64_t outputs) {
  return {i * length / outputs, ((i + 1) * length + outputs - 1) / outputs};
}

std::optional<int64_t> FirstWrongCell(FixedPool pool, int64_t length, int64_t outputs) {
  for (int64_t i = 0; i < outputs; ++i) {
    const int64_t start = i * pool.stride - pool.padding;
    const Window window = {std::max<int64_t>(start, 0), std::min(start + pool.kernel, length)};
    if (window != AdaptiveWindow(i, length, outputs)) return i;
  }
  return std::nullopt;
}

std::optional<FixedPool> SearchFixedPool(int64_t length, int64_t outputs) {
  for (int64_t p = 0; p <= length; ++p) {
    for (int64_t k = std::max<int64_t>(2 * p, 1); k <= length + 2 * p; ++k) {
      // Spares the search of strides where the first window is wrong whatever the stride.
      if (std::min(k - p, length) != AdaptiveWindow(0, length, outputs).end) continue;
      for (int64_t s = 1; s <= length + 2 * p; ++s) {
        if ((length + 2 * p - k) / s + 1 != outputs) continue;
        if (!FirstWrongCell({k, s, p}, length, outputs)) return FixedPool{k, s, p};
      }
    }
  }
  return std::nullopt;
}

TEST(Explain, AgreesWithABruteForceSearch) {
  int unpadded = 0;
  int padded = 0;
  int none = 0;
  for (int64_t length = 1; length <= 64; ++length) {
    for (int64_t outputs = 1; outputs <= 64; ++outputs) {
      SCOPED_TRACE(::testing::Message() << length << " to " << outputs);
      const AxisExplanation axis = ExplainOne(length, outputs);
      ASSERT_EQ(std::ssize(axis.windows), outputs);
      for (int64_t i = 0; i < outputs; ++i) {
        ASSERT_EQ(axis.windows[i], AdaptiveWindow(i, length, outputs));
      }
      ASSERT_EQ(axis.fixed, SearchFixedPool(length, outputs));
      ASSERT_EQ(axis.recipe.has_value(), outputs <= length);
      if (!axis.recipe) continue;
      const int64_t stride = length / outputs;
      const FixedPool recipe = {length - (outputs - 1) * stride, stride, 0};
      ASSERT_EQ((FixedPool{axis.recipe->kernel, axis.recipe->stride, 0}), recipe);
      ASSERT_EQ(axis.recipe->first_wrong, FirstWrongCell(recipe, length, outputs));
      ++(!axis.fixed ? none : axis.fixed->padding == 0 ? unpadded : padded);
    }
  }
  EXPECT_EQ(unpadded, 490);
  EXPECT_EQ(padded, 124);
  EXPECT_EQ(none, 1466);
}

TEST(Explain, NamesFixedPoolsThatGiveTheAdaptiveResult) {
  testing::JobGenerator generator(3);
  for (int64_t length = 1; length <= 64; ++length) {
    const Tensor input = generator.Elements({DType::kInt16, {3, length}});
    for (int64_t outputs = 1; outputs <= 64; ++outputs) {
      const std::optional<FixedPool> pool = ExplainOne(length, outputs).fixed;
      if (!pool) continue;
      for (const Reduction reduction : {Reduction::kMax, Reduction::kAvg}) {
        const bool indices = reduction == Reduction::kMax;
        const Spec specs[] = {
            {.reduction = reduction, .output_size = {outputs}, .return_indices = indices},
            {.reduction = reduction,
             .return_indices = indices,
             .kernel = {pool->kernel},
             .stride = {pool->stride},
             .padding = {pool->padding},
             .count_padding = false}};
        std::vector<Result> results = Pool(input.view(), specs).value();
        const std::vector<OutputBuffers> bytes = BuffersOf(results);
        ASSERT_TRUE(std::ranges::equal(bytes[0].output, bytes[1].output) &&
                    std::ranges::equal(bytes[0].indices, bytes[1].indices))
            << length << " to " << outputs;
      }
    }
  }
}

TEST(Explain, IsExactAndCutsTheListForHugeSizes) {
  constexpr int64_t kLength = int64_t{1} << 62;
  const AxisExplanation thirds = ExplainOne(kLength, 3);
  EXPECT_EQ(thirds.windows[1], (Window{1537228672809129301, 3074457345618258603}));
  EXPECT_FALSE(thirds.truncated);

  const AxisExplanation many = ExplainOne(kLength, kLength - 1);
  EXPECT_TRUE(many.truncated);
  EXPECT_EQ(std::ssize(many.windows), kMaxExplainedWindows);
  EXPECT_EQ(many.windows.back(), (Window{1023, 1025}));
  EXPECT_EQ(many.fixed, (FixedPool{2, 1, 0}));
}

TEST(Explain, RefusesBadSizes) {
  const auto refusal = [](std::vector<int64_t> input, std::vector<int64_t> output) {
    return std::string(Explain(input, output).status().message());
  };
  EXPECT_EQ(refusal({4, 0}, {1, 1}), "input_size[1] is 0; it must be at least 1");
  EXPECT_TRUE(refusal({4}, {-2}).starts_with("output_size[0] is -2"));
  EXPECT_TRUE(refusal({4, 4}, {2}).starts_with("output_size is [2] and input_size is [4,4]"));
  EXPECT_TRUE(refusal({}, {}).starts_with("input_size has 0 entries"));
}

}  // namespace
}  // namespace adaptpool
