#include "tests/core/worked_cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "tests/core/reference.h"

namespace adaptpool::testing {
namespace {

TensorInfo Floats(std::vector<int64_t> shape) { return {DType::kFloat32, std::move(shape)}; }
Spec MaxTo(std::vector<int64_t> size) {
  return {.output_size = std::move(size), .return_indices = true};
}
Spec AvgTo(std::vector<int64_t> size) {
  return {.reduction = Reduction::kAvg, .output_size = std::move(size)};
}

}  // namespace

const std::vector<WorkedCase>& WorkedCases() {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kInf = std::numeric_limits<double>::infinity();
  // clang-format off
  static const std::vector<WorkedCase> kCases = {
      {.name = "Max9To4", .info = Floats({1, 1, 9}),
       .elements = {1.5695, -0.4357, 1.5179, 0.9639, -0.4226, 0.5312, -0.5689, 0.4945, 0.1421},
       .spec = MaxTo({4}), .output_shape = {1, 1, 4},
       .values = {1.5695, 1.5179, 0.5312, 0.4945}, .indices = {0, 2, 5, 7}},
      {.name = "Max1dShape", .info = Floats({1, 3, 32}), .spec = MaxTo({16}),
       .output_shape = {1, 3, 16}},
      {.name = "Max2dShape", .info = Floats({1, 64, 8, 9}), .spec = MaxTo({5, 7}),
       .output_shape = {1, 64, 5, 7}},
      {.name = "Max2dSquareShape", .info = Floats({1, 64, 10, 9}), .spec = MaxTo({7, 7}),
       .output_shape = {1, 64, 7, 7}},
      {.name = "Max2dKeepsAnAxis", .info = Floats({1, 64, 10, 9}), .spec = MaxTo({kKeepSize, 7}),
       .output_shape = {1, 64, 10, 7}},
      {.name = "Max5x5To3x3", .info = Floats({1, 5, 5}), .spec = MaxTo({3, 3}),
       .output_shape = {1, 3, 3},
       .values = {6, 8, 9, 16, 18, 19, 21, 23, 24}, .indices = {6, 8, 9, 16, 18, 19, 21, 23, 24}},
      {.name = "TieGoesToFirstCell", .info = Floats({7}), .elements = {0, 0, 0, 0, 1, 0, 0},
       .spec = MaxTo({4}), .output_shape = {4}, .values = {0, 0, 1, 0}, .indices = {0, 1, 4, 5}},
      {.name = "TieIsRowMajor", .info = Floats({2, 2}), .elements = {0, 1, 1, 0},
       .spec = MaxTo({1, 1}), .output_shape = {1, 1}, .values = {1}, .indices = {1}},
      {.name = "LastNanWins", .info = Floats({5}), .elements = {1, kNan, 3, kNan, 2},
       .spec = MaxTo({1}), .output_shape = {1}, .values = {kNan}, .indices = {3}},
      {.name = "AllMinusInf", .info = Floats({4}), .elements = {-kInf}, .spec = MaxTo({2}),
       .output_shape = {2}, .values = {-kInf, -kInf}, .indices = {0, 2}},
      {.name = "Float16IndexPast2048", .info = {DType::kFloat16, {1, 65536}}, .elements = {0},
       .peak_is_last = true, .spec = MaxTo({1}), .output_shape = {1, 1},
       .values = {1}, .indices = {65535}},
      {.name = "Avg3x4To2x2", .info = Floats({3, 4}), .first = 10, .spec = AvgTo({2, 2}),
       .output_shape = {2, 2}, .values = {12.5, 14.5, 16.5, 18.5}},
      {.name = "Avg8x8To6x1", .info = Floats({8, 8}), .spec = AvgTo({6, 1}), .output_shape = {6, 1},
       .values = {7.5, 15.5, 23.5, 39.5, 47.5, 55.5}},
      {.name = "Avg10To3", .info = Floats({10}), .spec = AvgTo({3}), .output_shape = {3},
       .values = {1.5, 4.5, 7.5}},
      {.name = "Avg2To5", .info = Floats({2}), .elements = {1, 3}, .spec = AvgTo({5}),
       .output_shape = {5}, .values = {1, 1, 2, 3, 3}},
      {.name = "AvgOfFortyMillionOnes", .info = Floats({1, 40'000'000}), .elements = {1},
       .spec = AvgTo({2}), .output_shape = {1, 2}, .values = {1, 1}},
      {.name = "AvgOfBFloat16Volume", .info = {DType::kBFloat16, {1, 32, 32, 32}}, .elements = {1},
       .spec = AvgTo({2, 2, 2}), .output_shape = {1, 2, 2, 2}, .values = {1, 1, 1, 1, 1, 1, 1, 1}},
      {.name = "Mode2x2", .info = {DType::kUInt32, {2, 4}}, .elements = {7, 7, 2, 9, 7, 40, 9, 9},
       .spec = {.reduction = Reduction::kMode, .kernel = {2, 2}}, .output_shape = {1, 2},
       .values = {7, 9}},
      {.name = "MedianIsTheLowerMiddle", .info = Floats({4}), .elements = {1, 2, 90, 5},
       .spec = {.reduction = Reduction::kMedian, .output_size = {1}}, .output_shape = {1},
       .values = {2}},
  };
  // clang-format on
  return kCases;
}

Tensor WorkedCase::Input() const {
  Tensor input = Tensor::Allocate(info).value();
  const size_t size = SizeOf(info.dtype);
  const size_t count = input.data.size() / size;
  const size_t period = elements.empty() ? count : elements.size();
  for (size_t i = 0; i < period; ++i) {
    const double value = elements.empty() ? first + static_cast<double>(i) : elements[i];
    EXPECT_TRUE(StoreFromDouble(info.dtype, value, input.data.data() + i * size));
  }
  for (size_t filled = period * size; filled < input.data.size(); filled *= 2) {
    std::memcpy(input.data.data() + filled, input.data.data(),
                std::min(filled, input.data.size() - filled));
  }
  if (peak_is_last) {
    EXPECT_TRUE(StoreFromDouble(info.dtype, 1, input.data.data() + (count - 1) * size));
  }
  return input;
}

::testing::AssertionResult Matches(const WorkedCase& worked, const Result& result) {
  const TensorInfo expected = {worked.info.dtype, worked.output_shape};
  if (result.output.info != expected) {
    return ::testing::AssertionFailure()
           << worked.name << " gave " << DTypeName(result.output.info.dtype)
           << FormatShape(result.output.info.shape);
  }
  for (size_t i = 0; i < worked.values.size(); ++i) {
    const Exact actual = ElementOf(result.output.view(), static_cast<int64_t>(i));
    const auto value = static_cast<float>(worked.values[i]);
    if (std::isnan(value) ? !std::isnan(actual) : actual != value) {
      return ::testing::AssertionFailure()
             << worked.name << " gave " << actual << " at " << i << ", not " << value;
    }
  }
  if (result.indices.has_value() != worked.spec.return_indices) {
    return ::testing::AssertionFailure() << worked.name << " has or lacks indices wrongly";
  }
  if (!result.indices) return ::testing::AssertionSuccess();
  if (result.indices->info != TensorInfo{DType::kInt64, worked.output_shape} ||
      (!worked.indices.empty() &&
       !std::ranges::equal(result.indices->values<int64_t>(), worked.indices))) {
    return ::testing::AssertionFailure()
           << worked.name << " gave the indices " << FormatShape(result.indices->values<int64_t>());
  }
  return ::testing::AssertionSuccess();
}

}  // namespace adaptpool::testing
