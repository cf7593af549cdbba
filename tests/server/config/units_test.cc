#include "server/config/units.h"

#include <gtest/gtest.h>

#include <chrono>

namespace adaptpool::server {
namespace {

TEST(UnitsTest, SizesAreBinaryOnlyWithAnI) {
  EXPECT_EQ(ParseSize("4096"), 4096);
  EXPECT_EQ(ParseSize("4096B"), 4096);
  EXPECT_EQ(ParseSize("128MiB"), 134'217'728);
  EXPECT_EQ(ParseSize("128Mi"), 134'217'728);
  EXPECT_EQ(ParseSize("128mb"), 128'000'000);
  EXPECT_EQ(ParseSize("1.5 GiB"), 1'610'612'736);
  for (const char* text :
       {"", "MiB", "-1", "1XB", "1MiBs", "1iB", "1.2.3", "nan", "9999999999TiB"}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
}

TEST(UnitsTest, SizesPrintWithoutRounding) {
  EXPECT_EQ(FormatSize(2'147'483'648), "2GiB");
  EXPECT_EQ(FormatSize(1'610'612'736), "1536MiB");
  EXPECT_EQ(FormatSize(1'000'000), "1000000 bytes");
}

TEST(UnitsTest, ABareDurationIsInSeconds) {
  EXPECT_EQ(ParseDuration("30"), std::chrono::seconds(30));
  EXPECT_EQ(ParseDuration("1m30s"), std::chrono::seconds(90));
  EXPECT_EQ(ParseDuration("0.25s"), std::chrono::milliseconds(250));
  for (const char* text : {"", "s", "-1s", "inf", "3 days", "99999h"}) {
    EXPECT_EQ(ParseDuration(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace adaptpool::server
