#include "compile/drivers/embedded_fatbin.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

namespace kiln::compile {
namespace {

std::string FatbinSource(std::string_view quads, std::string_view count) {
  return fmt::format(
      "asm(\n\".section .gpu, \\\"a\\\"\\n\"\n\"fatbinData:\\n\"\n{}\".text\\n\");\n"
      "extern const unsigned long long fatbinData[{}];\n",
      quads, count);
}

TEST(EmbeddedFatbin, AnyDataComesOutOfTheSameFrame) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string data;
    std::string quads;
    for (auto lines = random() % 5; lines > 0; --lines) {
      quads += "\".quad ";
      for (auto left = 1 + random() % 4; left > 0; --left) {
        const std::uint64_t quad = random() >> (random() % 64);
        const char* comma = random() % 2 == 0 ? "," : ", ";
        quads += fmt::format("0x{:016x}{}", quad, left == 1 ? "\\n\"\n" : comma);
        for (int shift = 0; shift < 64; shift += 8) data += static_cast<char>(quad >> shift);
      }
    }
    const auto fatbin = SplitEmbeddedFatbin(FatbinSource(quads, std::to_string(data.size() / 8)));
    ASSERT_TRUE(fatbin) << quads;
    EXPECT_EQ(fatbin->data, data);
    EXPECT_EQ(fatbin->section, ".gpu");
    EXPECT_EQ(fatbin->frame, FatbinSource("", ""));
  }
}

TEST(EmbeddedFatbin, RefusesDataThatItCannotAccountFor) {
  EXPECT_TRUE(SplitEmbeddedFatbin(FatbinSource("\".quad 0x1\\n\"\n", "1")));
  EXPECT_FALSE(SplitEmbeddedFatbin(FatbinSource("\".quad 0x1\\n\"\n", "12")));
  EXPECT_FALSE(SplitEmbeddedFatbin(FatbinSource("\".quad 1\\n\"\n", "1")));
  EXPECT_FALSE(SplitEmbeddedFatbin(FatbinSource("\".quad 0x10000000000000000\\n\"\n", "1")));
  EXPECT_FALSE(SplitEmbeddedFatbin(FatbinSource("\".quad 0x1\\n\"\n\".long 0x2\\n\"\n", "2")));
  EXPECT_FALSE(SplitEmbeddedFatbin(""));
}

TEST(EmbeddedFatbin, GoesOnlyIntoAnElfObject) {
  EXPECT_FALSE(InsertFatbin("BC\xC0\xDE", {.section = ".gpu", .data = "12345678"}));
}

}  // namespace
}  // namespace kiln::compile
