#include "base/text.h"

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"

namespace kiln {
namespace {

TEST(Text, OnlyWhatIsNotUtf8IsReplaced) {
  EXPECT_EQ(AsUtf8("caf\u00e9 \u2713 \U0001F525"), "caf\u00e9 \u2713 \U0001F525");
  EXPECT_EQ(AsUtf8("caf\xE9 \xA9 \xFF"), "caf\uFFFD \uFFFD \uFFFD");
}

TEST(Text, ShellWordsSurviveQuoting) {
  std::mt19937 random(1);
  const std::string letters = "ab '\"\\$`\n\t*\xC3\xA9";
  for (int round = 0; round < 500; ++round) {
    Strings words(random() % 4);
    for (std::string& word : words) {
      for (auto n = random() % 6; n > 0; --n) word += letters[random() % letters.size()];
    }
    EXPECT_EQ(ShellSplit(ShellJoin(words)), words);
  }
}

TEST(Text, ShellSplitFollowsDoubleQuoteRules) {
  EXPECT_EQ(ShellSplit(R"(-I"a b" "x\"y\n" c\ d)"), (Strings{"-Ia b", R"(x"y\n)", "c d"}));
  EXPECT_THROW(ShellSplit("a 'b"), InputError);
}

TEST(Text, SizesArePowersOf1024) {
  EXPECT_EQ(ParseSize("3500M"), 3500ULL << 20);
  EXPECT_EQ(ParseSize("1.5 GiB"), 3ULL << 29);
  EXPECT_EQ(ParseSize("2gb"), 2ULL << 30);
  EXPECT_EQ(ParseSize("17"), 17U);
  for (const char* bad : {"", "G", "-1G", "8X", "1e3", "nan", "99999999999T"}) {
    EXPECT_THROW(ParseSize(bad), InputError) << bad;
  }
}

TEST(Text, SuggestsOnlyCloseWords) {
  EXPECT_EQ(ClosestMatch("biuld", {"audit", "build"}), "build");
  EXPECT_EQ(ClosestMatch("frobnicate", {"audit", "build"}), "");
}

}  // namespace
}  // namespace kiln
