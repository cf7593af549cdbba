#include "adaptpool/plan.h"

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace adaptpool {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

constexpr int64_t kHuge = int64_t{1} << 40;

// The message of the INVALID_ARGUMENT that a float32 input of this shape gets.
std::string Refusal(std::vector<int64_t> shape, const Spec& spec) {
  const absl::Status status = CreatePlans({DType::kFloat32, std::move(shape)}, {&spec, 1}).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

TEST(Plan, RefusesABadInput) {
  const Spec spec{.output_size = {2}};
  EXPECT_THAT(Refusal({3, 0}, spec), StartsWith("input.shape is [3,0], but axis 1 is pooled"));
  EXPECT_THAT(Refusal({-3, 4}, spec), StartsWith("input.shape is [-3,4]; a length"));
  EXPECT_THAT(Refusal(std::vector<int64_t>(33, 1), spec), StartsWith("input.shape has 33 axes"));
  EXPECT_THAT(Refusal({0, kHuge, kHuge}, spec), ::testing::EndsWith("overflows 64 bits"));
}

TEST(Plan, RefusesBadSizesAndAxes) {
  EXPECT_EQ(Refusal({8, 9}, {.output_size = {1, 2, 3}}),
            "specs[0].output_size has 3 entries, but the input [8,9] has only 2 axes");
  EXPECT_THAT(Refusal({}, {.output_size = {1}}), StartsWith("specs[0].output_size has 1 entry"));
  EXPECT_THAT(Refusal({8}, {}), StartsWith("specs[0].output_size has 0 entries; expected 1 to 3"));
  EXPECT_THAT(Refusal({2, 2, 2, 2}, {.output_size = {1, 1, 1, 1}}),
              StartsWith("specs[0].output_size has 4 entries"));
  EXPECT_THAT(Refusal({8, 9}, {.output_size = {1, -2}}),
              StartsWith("specs[0].output_size[1] is -2"));
  EXPECT_THAT(Refusal({8, 9}, {.output_size = {kHuge, kHuge}}),
              StartsWith("specs[0].output_size gives the shape"));
  for (const int axis : {2, -1, -4, INT32_MAX, INT32_MIN}) {
    EXPECT_THAT(Refusal({7, 8, 9}, {.output_size = {1, 1}, .axis = axis}),
                StartsWith("specs[0].axis is " + std::to_string(axis)));
  }
  EXPECT_EQ(CreatePlans({DType::kFloat32, {8}}, {}).status().message(),
            "specs is empty; expected one or more");
}

TEST(Plan, RefusesAMaskWithTheShapesThatWouldDo) {
  const std::byte bytes[24] = {};
  const auto refusal = [&](const TensorInfo& mask) {
    return Refusal({2, 4, 3}, {.output_size = {1}, .axis = 1, .mask = Mask{{mask, bytes}}});
  };
  EXPECT_EQ(refusal({DType::kUInt8, {2, 12}}),
            "specs[0].mask is uint8 [2,12], but must be bool or an integer dtype, with the shape "
            "[4] or [2,4] or [2,4,3]");
  EXPECT_THAT(refusal({DType::kFloat32, {2, 4}}),
              StartsWith("specs[0].mask is float32 [2,4], but must be bool"));
  EXPECT_THAT(refusal({DType::kUInt8, {4}}), StartsWith("specs[0].mask.data has 24 bytes"));
}

TEST(Plan, RefusesToIgnoreWhatAnIntegerCannotHoldExceptNaN) {
  const auto status = [](double ignore) {
    return Plan::Create({DType::kUInt8, {4}}, {.output_size = {1}, .ignore = ignore}).status();
  };
  EXPECT_EQ(status(-9999).message(), "ignore is -9999, which the input's uint8 cannot hold");
  EXPECT_FALSE(status(0.5).ok());
  EXPECT_TRUE(status(NAN).ok());
}

TEST(Plan, RefusesABadDilationOrCeilMode) {
  EXPECT_THAT(Refusal({8}, {.kernel = {2}, .dilation = {0}}),
              StartsWith("specs[0].dilation[0] is 0"));
  EXPECT_THAT(Refusal({8}, {.kernel = {2}, .dilation = {1, 1}}),
              StartsWith("specs[0].dilation has 2 entries"));
  EXPECT_THAT(Refusal({8}, {.kernel = {kHuge}, .dilation = {kHuge}}),
              ::testing::EndsWith("overflows 64 bits"));
  EXPECT_EQ(Refusal({8}, {.kernel = {3}, .dilation = {4}}),
            "specs[0].kernel[0] is 3 and spans 9, but the padded input is only 8 long");
  EXPECT_THAT(Refusal({8}, {.output_size = {2}, .dilation = {2}}),
              ::testing::EndsWith("it needs a kernel"));
  EXPECT_THAT(Refusal({8}, {.output_size = {2}, .ceil_mode = true}),
              ::testing::EndsWith("it needs a kernel"));
}

TEST(Plan, RefusesIndicesThatCannotBeGiven) {
  EXPECT_THAT(
      Refusal({8}, {.reduction = Reduction::kAvg, .output_size = {1}, .return_indices = true}),
      StartsWith("specs[0].return_indices is set, but avg"));
  Spec spec{.output_size = {1, 1}, .return_indices = true, .index_dtype = DType::kUInt8};
  EXPECT_THAT(Refusal({8, 8}, spec), StartsWith("specs[0].index_dtype is uint8"));
  spec.index_dtype = DType::kInt32;
  EXPECT_TRUE(Plan::Create({DType::kFloat32, {1 << 16, 1 << 15}}, spec).ok());
  EXPECT_THAT(Refusal({1 << 16, (1 << 15) + 1}, spec), StartsWith("specs[0].index_dtype is int32"));
}

TEST(Plan, RefusesABadFixedPool) {
  EXPECT_EQ(Refusal({4, 4}, {.kernel = {2, 7}, .padding = {0, 1}}),
            "specs[0].kernel[1] is 7, but the padded input is only 6 long");
  EXPECT_THAT(Refusal({4}, {.kernel = {0}}), StartsWith("specs[0].kernel[0] is 0"));
  EXPECT_THAT(Refusal({4}, {.kernel = {2}, .stride = {0}}), StartsWith("specs[0].stride[0] is 0"));
  EXPECT_THAT(Refusal({4}, {.kernel = {3}, .padding = {2}}),
              StartsWith("specs[0].padding[0] is 2"));
  EXPECT_THAT(Refusal({4}, {.kernel = {2}, .stride = {1, 1}}),
              StartsWith("specs[0].stride has 2 entries"));
}

TEST(Plan, RefusesTwoKindsOfWindow) {
  const std::vector<int64_t> shape = {1, 1, 4, 4};
  EXPECT_THAT(Refusal(shape, {.output_size = {2}, .kernel = {2}}),
              StartsWith("specs[0].output_size is [2] and kernel is [2]"));
  EXPECT_THAT(Refusal(shape, {.output_size = {2}, .stride = {2}}), StartsWith("specs[0].stride"));
  EXPECT_THAT(Refusal(shape, {.kernel = {2}, .lengths = {{1}}}), StartsWith("specs[0].lengths"));
  EXPECT_THAT(Refusal(shape, {.output_size = {2, 2}, .lengths = {{1}}, .regions = {{Region{}}}}),
              StartsWith("specs[0].lengths and regions"));
  EXPECT_THAT(Refusal(shape, {.output_size = {2}, .spatial_scale = 0.5}),
              StartsWith("specs[0].spatial_scale is 0.5"));
}

TEST(Plan, RefusesASumThatWouldCountCellsTwiceUnlessItChooses) {
  Spec spec{.reduction = Reduction::kSum, .output_size = {4}};
  EXPECT_THAT(
      Refusal({9}, spec),
      StartsWith("specs[0].output_size[0] is 4, which does not divide 9, so sum needs a choice"));
  EXPECT_TRUE(Plan::Create({DType::kFloat32, {8}}, spec).ok());
  spec.lengths = {{8, 7}};
  EXPECT_THAT(Refusal({2, 8}, spec), ::testing::HasSubstr("does not divide 7"));
  spec.windows = WindowRule::kOverlap;
  EXPECT_TRUE(Plan::Create({DType::kFloat32, {2, 8}}, spec).ok());
}

TEST(Plan, RefusesAnOutputDTypeOrWindowsThatDoNotApply) {
  EXPECT_EQ(Refusal({8}, {.output_size = {2}, .output_dtype = DType::kFloat64}),
            "specs[0].output_dtype is set, but it goes only with avg and sum");
  EXPECT_THAT(
      Refusal({8}, {.reduction = Reduction::kAvg, .kernel = {2}, .windows = WindowRule::kArea}),
      StartsWith("specs[0].windows is set, but it goes only with an adaptive pool"));
  Spec spec{.reduction = Reduction::kAvg, .output_size = {3}, .output_dtype = DType::kInt64};
  EXPECT_THAT(Refusal({8}, spec),
              StartsWith("specs[0].output_dtype is int64, but for an avg of float32"));
  EXPECT_FALSE(Plan::Create({DType::kInt32, {8}}, spec).ok());
  EXPECT_TRUE(Plan::Create({DType::kInt64, {8}}, spec).ok());
  spec.windows = WindowRule::kArea;
  EXPECT_THAT(Plan::Create({DType::kInt64, {8}}, spec).status().message(),
              ::testing::EndsWith("use float64"));
}

TEST(Plan, RefusesBadWeights) {
  const auto refusal = [](std::vector<float> weights) {
    const TensorView tensor = {{DType::kFloat32, {std::ssize(weights)}},
                               std::as_bytes(std::span(weights))};
    return Refusal({2, 3},
                   {.reduction = Reduction::kAvg, .output_size = {1}, .weights = Weights{tensor}});
  };
  EXPECT_EQ(refusal({1, -2, -0.0F}),
            "specs[0].weights holds -2; each must be finite and at least 0");
  EXPECT_THAT(refusal({INFINITY}), StartsWith("specs[0].weights holds inf"));
  EXPECT_THAT(refusal({1, NAN, 1}), StartsWith("specs[0].weights holds nan"));
  EXPECT_THAT(refusal({1, 1}), ::testing::EndsWith("[3] or [2,3], in which any axis may be 1"));
}

TEST(Plan, RefusesWeightsTooFarApartForAnyScale) {
  const std::vector<double> weights = {1e300, 1e-300};
  const Weights given = {{{DType::kFloat64, {2}}, std::as_bytes(std::span(weights))}};
  EXPECT_THAT(Refusal({2}, {.reduction = Reduction::kAvg, .output_size = {1}, .weights = given}),
              StartsWith("specs[0].weights holds 1e-300 and 1e+300"));
}

TEST(Plan, RefusesBadLengths) {
  EXPECT_THAT(Refusal({2, 5}, {.output_size = {1}, .lengths = {{5, -1}}}),
              StartsWith("specs[0].lengths[1] is -1; it must be from 0 to 5"));
  EXPECT_THAT(Refusal({2, 5}, {.output_size = {1}, .lengths = {{6, 1}}}),
              StartsWith("specs[0].lengths[0] is 6"));
  EXPECT_THAT(Refusal({2, 5}, {.output_size = {1}, .lengths = {{1}}}),
              StartsWith("specs[0].lengths has 1 entry"));
  EXPECT_THAT(Refusal({2, 5}, {.output_size = {kKeepSize}, .lengths = {{1, 1}}}),
              StartsWith("specs[0].output_size[0] is none"));
  EXPECT_THAT(Refusal({1}, {.output_size = {1}, .lengths = {{1}}}),
              StartsWith("specs[0].lengths is set, but axis 0"));
}

TEST(Plan, RefusesBadRegions) {
  const auto refusal = [](Region second, double scale = 1) {
    return Refusal(
        {2, 1, 4, 4},
        {.output_size = {2, 2}, .regions = {{Region{}, second}}, .spatial_scale = scale});
  };
  EXPECT_THAT(refusal({.batch = 2}), StartsWith("specs[0].regions[1] has batch index 2"));
  EXPECT_THAT(refusal({.batch = -1}), StartsWith("specs[0].regions[1] has batch index -1"));
  EXPECT_THAT(refusal({.y2 = NAN}), StartsWith("specs[0].regions[1].y2 is nan"));
  EXPECT_THAT(refusal({.x1 = -1e6}, 1e4), StartsWith("specs[0].regions[1].x1 is -1e+06"));
  EXPECT_THAT(refusal({}, INFINITY), StartsWith("specs[0].spatial_scale is inf"));
  Spec spec{.output_size = {2, 2}, .regions = {{Region{}}}};
  EXPECT_THAT(Refusal({1, 4, 4}, spec), StartsWith("specs[0].regions need an input [N,C,H,W]"));
}

TEST(Plan, CostsAnAdaptivePoolItsInputAndOutput) {
  const Cost cost =
      Plan::Create({DType::kInt16, {kHuge, 1}}, {.output_size = {1, kHuge}, .return_indices = true})
          ->cost();
  EXPECT_EQ(cost.work, 2 * kHuge);
  EXPECT_EQ(cost.output_bytes, 10 * kHuge);
}

TEST(Plan, CostsAFixedPoolTheSumOfItsWindows) {
  // The windows are 3, 4, 5, 5, 4 and 3 wide.
  const Spec spec{.kernel = {5}, .stride = {1}, .padding = {2}};
  EXPECT_EQ(Plan::Create({DType::kFloat32, {10, 6}}, spec)->cost().work, 10 * (24 + 6));
  const Spec vast{.kernel = {kHuge}, .stride = {1}};
  EXPECT_EQ(Plan::Create({DType::kFloat32, {2 * kHuge}}, vast)->cost().work, INT64_MAX);
}

TEST(Plan, CostsEachFurtherLengthOrRegionItsSettingUp) {
  const TensorInfo input = {DType::kUInt8, {1000, 1, 1, 1}};
  const Spec lengths{.output_size = {1}, .lengths = std::vector<int64_t>(1000, 1)};
  const Spec regions{.output_size = {1, 1}, .regions = std::vector<Region>(1000)};
  EXPECT_EQ(Plan::Create(input, lengths)->cost().work, 2000 + 999 * 256);
  EXPECT_EQ(Plan::Create(input, regions)->cost().work, 2000 + 999 * 256);
}

TEST(SpecFromTensor, ReadsWholeNumbersOfAnyDType) {
  const double values[] = {1, 2, 3, 4, 5.5};
  const auto bytes = std::as_bytes(std::span(values));
  EXPECT_THAT(*LengthsFromTensor({{DType::kFloat64, {4}}, bytes.first(32)}),
              ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(std::string(LengthsFromTensor({{DType::kFloat64, {5}}, bytes}).status().message()),
              StartsWith("lengths[4] is 5.5"));
  const std::vector<Region> regions = *RegionsFromTensor({{DType::kFloat64, {1, 5}}, bytes});
  ASSERT_EQ(regions.size(), 1);
  EXPECT_EQ(regions[0].batch, 1);
  EXPECT_EQ(regions[0].y2, 5.5);
  EXPECT_THAT(std::string(RegionsFromTensor({{DType::kFloat64, {5}}, bytes}).status().message()),
              StartsWith("regions has the shape [5]; expected [K,5]"));
}

}  // namespace
}  // namespace adaptpool
