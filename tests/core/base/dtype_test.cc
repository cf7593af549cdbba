#include "adaptpool/dtype.h"

#include <cmath>
#include <cstdint>
#include <span>

#include "gtest/gtest.h"
#include "tests/core/reference.h"

namespace adaptpool {
namespace {

uint16_t HalfBits(DType dtype, double value) {
  uint16_t bits = 0;
  EXPECT_TRUE(StoreFromDouble(dtype, value, reinterpret_cast<std::byte*>(&bits)));
  return bits;
}

TEST(DType, EverySixteenBitFloatSurvivesADouble) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (int i = 0; i < 1 << 16; ++i) {
      const auto bits = static_cast<uint16_t>(i);
      const auto bytes = std::as_bytes(std::span(&bits, 1));
      const double value = LoadAsDouble(dtype, bytes.data());
      const testing::Exact exact = testing::ElementOf({{dtype, {1}}, bytes}, 0);
      ASSERT_TRUE(std::isnan(exact) ? std::isnan(value)
                                    : value == exact && HalfBits(dtype, value) == bits)
          << DTypeName(dtype) << " " << i;
    }
  }
}

TEST(DType, SixteenBitFloatsRoundToNearestEven) {
  EXPECT_EQ(HalfBits(DType::kFloat16, 2049), 0x6800);
  EXPECT_EQ(HalfBits(DType::kFloat16, 2051), 0x6802);
  EXPECT_EQ(HalfBits(DType::kFloat16, 65519.9), 0x7BFF);
  EXPECT_EQ(HalfBits(DType::kFloat16, 65520), 0x7C00);
  EXPECT_EQ(HalfBits(DType::kBFloat16, 1 + 0x1p-8 + 0x1p-40), 0x3F81);
  EXPECT_EQ(HalfBits(DType::kBFloat16, -1e300), 0xFF80);
}

TEST(DType, IntegersRefuseWhatTheyCannotHold) {
  std::byte element[8];
  EXPECT_TRUE(StoreFromDouble(DType::kInt8, -128, element));
  EXPECT_TRUE(StoreFromDouble(DType::kUInt64, 0x1p63, element));
  EXPECT_FALSE(StoreFromDouble(DType::kInt8, 128, element));
  EXPECT_FALSE(StoreFromDouble(DType::kUInt8, -1, element));
  EXPECT_FALSE(StoreFromDouble(DType::kInt32, 0.5, element));
  EXPECT_FALSE(StoreFromDouble(DType::kInt64, 0x1p63, element));
  EXPECT_FALSE(StoreFromDouble(DType::kInt64, NAN, element));
}

}  // namespace
}  // namespace adaptpool
