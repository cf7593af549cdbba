// Buffers and control groups.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "adaptpool/buffer.h"
#include "adaptpool/cgroup.h"
#include "gtest/gtest.h"

namespace adaptpool {
namespace {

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
