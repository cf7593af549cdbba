// The parts of the engine that are not pooling: elements, buffers and control groups.

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "adaptpool/buffer.h"
#include "adaptpool/cgroup.h"
#include "adaptpool/dtype.h"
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

TEST(Buffer, ReusesPagesUpToTheLimit) {
  constexpr int64_t kSize = 3 << 20;
  const auto is_reused = [] {
    Buffer::Allocate(kSize)->data()[0] = std::byte{1};
    // Pages fresh from the system are zeros.
    return Buffer::Allocate(kSize - 100)->data()[0] == std::byte{1};
  };
  Buffer::SetCacheLimit(kSize - 1);
  EXPECT_FALSE(is_reused());
  Buffer::SetCacheLimit(128 << 20);
  EXPECT_TRUE(is_reused());
}

TEST(Buffer, ReportsMemoryThatCannotBeHad) {
  EXPECT_TRUE(absl::IsResourceExhausted(Buffer::Allocate(INT64_MAX).status()));
}

class Cgroup : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << '\n';
  }

  std::string root_ = ::testing::TempDir() + "adaptpool-cgroup-" + std::to_string(getpid());
};

TEST_F(Cgroup, Version2TakesTheTightestAncestor) {
  Write("/proc/self/cgroup", "0::/pod/app");
  Write("/sys/fs/cgroup/pod/app/cpu.max", "150000 100000");
  Write("/sys/fs/cgroup/pod/app/memory.max", "max");
  Write("/sys/fs/cgroup/pod/cpu.max", "max 100000");
  Write("/sys/fs/cgroup/pod/memory.max", "1073741824");
  EXPECT_EQ(ReadCgroupLimits(root_).cpus, 1.5);
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, 1 << 30);
}

TEST_F(Cgroup, Version1InAContainerReadsTheMount) {
  Write("/proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(ReadCgroupLimits(root_).cpus, 0.5);
  EXPECT_EQ(ReadCgroupLimits(root_).memory_bytes, std::nullopt);
}

}  // namespace
}  // namespace adaptpool
