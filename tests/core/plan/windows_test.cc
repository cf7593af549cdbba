// Windows' shortcuts, against the windows taken one by one.

#include "core/plan/windows.h"

#include <bit>
#include <cstdint>
#include <vector>

#include "core/cpu/tiles/window_tables.h"
#include "gtest/gtest.h"

namespace adaptpool::internal {
namespace {

// Every small axis whose padding, if any, is not counted.
std::vector<Windows> SmallAxes() {
  std::vector<Windows> axes;
  for (int64_t length = 1; length <= 40; ++length) {
    for (int64_t outputs = 1; outputs <= 40; ++outputs) {
      axes.push_back(Windows::Adaptive(length, outputs).Scaled(1 + (length + outputs) % 3));
    }
    for (int64_t kernel = 1; kernel <= 8; ++kernel) {
      for (int64_t padding = 0; padding <= kernel / 2; ++padding) {
        for (int64_t stride = 1; stride <= 3 && kernel <= length + 2 * padding; ++stride) {
          for (const bool ceil_mode : {false, true})
            axes.push_back(Windows::Fixed(length, {kernel, stride, padding, 1, ceil_mode}));
        }
      }
    }
  }
  return axes;
}

TEST(Windows, DivisorsAreTheWidths) {
  Scratch<double> scratch;
  for (const Windows& windows : SmallAxes()) {
    const int64_t count = windows.bins();
    for (const Range bins : {Range{0, count}, Range{count / 3, count}, Range{0, count / 2 + 1}}) {
      double* const divisors = scratch.Reserve(bins.size());
      ListSizes(windows, bins, divisors);
      for (int64_t bin = bins.begin; bin < bins.end; ++bin) {
        ASSERT_EQ(divisors[bin - bins.begin], windows[bin].size())
            << windows.length() << " to " << count << ", bin " << bin;
      }
    }
  }
}

TEST(Windows, OnlyPowersOfTwoAreTakenForThem) {
  for (const Windows& windows : SmallAxes()) {
    for (int64_t bin = 0; windows.DividesByPowersOfTwo() && bin < windows.bins(); ++bin) {
      ASSERT_TRUE(std::has_single_bit(static_cast<uint64_t>(windows[bin].size())))
          << windows.length() << " to " << windows.bins() << ", bin " << bin;
    }
  }
  EXPECT_TRUE(Windows::Adaptive(14, 32).DividesByPowersOfTwo());
  EXPECT_TRUE(Windows::Adaptive(1600, 400).DividesByPowersOfTwo());
  EXPECT_FALSE(Windows::Fixed(2, {.kernel = 3, .stride = 1, .padding = 1, .count_padding = true})
                   .DividesByPowersOfTwo());
}

TEST(Windows, OnlyMovedWindowsAreAlike) {
  for (const Windows& windows : SmallAxes()) {
    for (const int64_t count : {1, 2, 3, 7}) {
      for (int64_t a = 0; a < 4; ++a) {
        for (int64_t b = a + 1; b + count <= windows.bins(); ++b) {
          if (!windows.AreAlike({a, a + count}, {b, b + count})) continue;
          const int64_t shift = windows[b].begin - windows[a].begin;
          for (int64_t i = 0; i < count; ++i) {
            const Range moved = {windows[a + i].begin + shift, windows[a + i].end + shift};
            ASSERT_TRUE(windows[b + i] == moved)
                << windows.length() << " to " << windows.bins() << ", bins " << a << ", " << b;
          }
        }
      }
    }
  }
  EXPECT_TRUE(Windows::Adaptive(4000, 1000).AreAlike({0, 300}, {300, 600}));
}

}  // namespace
}  // namespace adaptpool::internal
