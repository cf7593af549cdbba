#include "proto/wire/utf8.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace adaptpool::wire {
namespace {

TEST(Utf8Test, ReplacesEachBadByteAndNeverCutsACharacter) {
  EXPECT_EQ(ToUtf8("", 0), "");
  EXPECT_EQ(ToUtf8("é€😀", SIZE_MAX), "é€😀");
  EXPECT_EQ(ToUtf8("é€😀", 8), "é€");
  EXPECT_EQ(ToUtf8("é€😀z", 6), "é€");
  EXPECT_EQ(ToUtf8("é", 1), "");
  EXPECT_EQ(ToUtf8("\xff-\xc0\x80-\xed\xa0\x80-\xe2\x82", 99), "?-?\?-?\?\?-?\?");
  EXPECT_EQ(ToUtf8("\xff\xff\xff", 2), "??");
}

}  // namespace
}  // namespace adaptpool::wire
