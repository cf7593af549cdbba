// No result shows what is prefetched, so these follow the cursor itself.

#include "core/cpu/tiles/prefetch_schedule.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "adaptpool/plan.h"
#include "gtest/gtest.h"

namespace adaptpool::internal {
namespace {

// The lines of an input that a tile's batches ask for, if each advances the cursor equally often.
class PrefetchScheduleTest : public ::testing::Test {
 protected:
  void SetJob(std::vector<int64_t> shape, std::vector<int64_t> size) {
    const TensorInfo info = {DType::kFloat32, std::move(shape)};
    plans_ = {Plan::Create(info, {.output_size = std::move(size)}).value()};
    group_ = CpuPlan(plans_[0].state()).first_group;
    memory_.resize(*ByteSize(info));
  }

  // Goes through the tile twice, since the first batch only teaches the schedule its step.
  std::set<int64_t> Fetched(const Tile& tile, const Tile& next, int64_t batch, int64_t advances,
                            std::span<const Stretch> outputs = {}) {
    const CpuPlan plan(plans_[0].state());
    const TileRef ref = {plan, 0, group_, tile};
    const Box block = ref.plan.layout().blocks.Block({});
    const Extent following = next.items.empty() ? Extent() : Extent::Of(group_, next, block);
    std::set<int64_t> lines;
    for (int turn = 0; turn < 2; ++turn) {
      lines.clear();
      prefetch_.BeginTile(ref, Extent::Of(group_, tile, block), following,
                          {.data = memory_.data(), .end_byte = std::ssize(memory_)}, kLeadBytes);
      for (int64_t row = 0; row < ref.rows(); row += batch) {
        prefetch_.BeginBatch({row, row + batch}, outputs);
        PrefetchCursor& cursor = *prefetch_.cursor();
        for (int64_t i = 0; cursor.step > 0 && i < advances;
             ++i, cursor.Advance<kCacheLine, Cache::kL2>()) {
          lines.insert(static_cast<int64_t>(cursor.left.begin - AddressOf(0)) / kCacheLine);
        }
      }
    }
    return lines;
  }

  uintptr_t AddressOf(int64_t byte) const {
    return reinterpret_cast<uintptr_t>(memory_.data()) + byte;
  }

  static int64_t CountIn(const std::set<int64_t>& lines, Range bytes) {
    return std::distance(lines.lower_bound(bytes.begin / kCacheLine),
                         lines.lower_bound(bytes.end / kCacheLine));
  }

  std::vector<Plan> plans_;
  CpuGroup group_;
  std::vector<std::byte> memory_;
  PrefetchSchedule prefetch_;
};

constexpr Range kOne = {0, 1};

TEST_F(PrefetchScheduleTest, CoversAsMuchAsATileReadsHoweverOftenKernelsAdvance) {
  SetJob({256, 64, 64}, {8, 8});
  const Tile tile = {.items = {0, 16}, .cells = group_.cells};
  constexpr int64_t kTileLines = int64_t{16} * 64 * 64 * 4 / kCacheLine;
  for (const int64_t advances : {512, 700, 2000}) {
    const std::set<int64_t> lines =
        Fetched(tile, {.items = {16, 32}, .cells = group_.cells}, 16, advances);
    EXPECT_EQ(*lines.begin(), kLeadBytes / kCacheLine);
    EXPECT_EQ(*lines.rbegin() + 1 - *lines.begin(), std::ssize(lines)) << "a line was skipped";
    EXPECT_GE(std::ssize(lines), kTileLines);
    EXPECT_LE(std::ssize(lines), kTileLines + 64);
  }
}

TEST_F(PrefetchScheduleTest, StaysPartOfATileAheadInEachPlaneOfAVolume) {
  SetJob({1, 6, 256, 256}, {2, 64, 64});
  const Tile tile = {.items = kOne, .cells = {kOne, {0, 16}, {0, 64}, kOne}};
  const Tile next = {.items = kOne, .cells = {kOne, {16, 32}, {0, 64}, kOne}};
  const std::set<int64_t> lines = Fetched(tile, next, 16, 3200);
  constexpr int64_t kPartBytes = int64_t{64} * 256 * 4;
  const int64_t lead = *lines.begin() * kCacheLine;
  EXPECT_GT(lead, 0);
  EXPECT_LT(lead, kPartBytes);
  for (int64_t plane = 0; plane < 3; ++plane) {
    const int64_t first = 4 * plane * kPartBytes + lead;
    EXPECT_EQ(CountIn(lines, {first, first + kPartBytes}), kPartBytes / kCacheLine);
  }
  EXPECT_LE(std::ssize(lines), 3 * kPartBytes / kCacheLine + 64);
}

TEST_F(PrefetchScheduleTest, GoesOnToTheStartOfEachPlaneThatTheNextTileReads) {
  SetJob({1, 7, 256, 256}, {3, 64, 64});  // The windows have the planes 0-2, 2-4 and 4-6.
  const Tile tile = {.items = kOne, .cells = {kOne, {48, 64}, {0, 64}, kOne}};
  const Tile next = {.items = kOne, .cells = {Range{2, 3}, {0, 16}, {0, 64}, kOne}};
  const std::set<int64_t> lines = Fetched(tile, next, 16, 3200);
  for (int64_t plane = 0; plane < 7; ++plane) {
    const int64_t first = plane * 256 * 256 * 4;
    EXPECT_EQ(CountIn(lines, {first + 1024, first + 9216}), plane < 4 ? 0 : 128) << plane;
  }
}

TEST_F(PrefetchScheduleTest, FetchesTheNextTileWholeIfItsPlanesAreNotReadInStep) {
  SetJob({1, 4, 256, 256}, {2, 64, 64});
  const Tile tile = {.items = kOne, .cells = {Range{0, 2}, {0, 16}, {0, 64}, kOne}};
  const Tile next = {.items = kOne, .cells = {Range{0, 2}, {16, 32}, {0, 64}, kOne}};
  const std::set<int64_t> lines = Fetched(tile, next, 32, 4200);
  constexpr int64_t kPartBytes = int64_t{64} * 256 * 4;
  for (int64_t plane = 0; plane < 4; ++plane) {
    const int64_t first = (4 * plane + 1) * kPartBytes;
    EXPECT_EQ(CountIn(lines, {first, first + kPartBytes}), kPartBytes / kCacheLine);
  }
  EXPECT_LE(std::ssize(lines), 4 * kPartBytes / kCacheLine + 64);
}

TEST_F(PrefetchScheduleTest, FetchesOnlyOutputsAtTheEndOfTheInput) {
  SetJob({16, 16, 16}, {8, 8});
  const Tile tile = {.items = {0, 16}, .cells = group_.cells};
  EXPECT_TRUE(Fetched(tile, {}, 16, 100).empty());
  const Stretch outputs = {AddressOf(1024), AddressOf(5120)};
  const std::set<int64_t> lines = Fetched(tile, {}, 16, 100, {&outputs, 1});
  EXPECT_EQ(CountIn(lines, {1024, 5120}), 64);
  EXPECT_LE(std::ssize(lines), 66);
}

}  // namespace
}  // namespace adaptpool::internal
