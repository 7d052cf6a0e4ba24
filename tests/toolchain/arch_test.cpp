#include "toolchain/arch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "toolchain/version.h"

namespace kiln::toolchain {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string Reparsed(std::string_view list) {
  return Join(ArchTexts(ParseCudaArchs(list, "--arch")), " ");
}

TEST(CudaArchs, TakeEverySpellingThatPeopleUse) {
  EXPECT_EQ(Reparsed("8.0;9.0a"), "8.0 9.0a");
  EXPECT_EQ(Reparsed(" 12.0, 8.6  10.0f\n"), "8.6 10.0f 12.0");
  EXPECT_EQ(Reparsed("sm_90 SM80 100a 121 12"), "8.0 9.0 10.0a 12.0 12.1");
  EXPECT_EQ(Reparsed("9.0.a"), "9.0a");
  EXPECT_EQ(Reparsed("7.5\xEF\xBC\x9B"
                     "8.0"),
            "7.5 8.0");
  EXPECT_EQ(Reparsed("\"8.0 +ptx\""), "8.0+PTX");
  EXPECT_EQ(Reparsed("Hopper;ampere"), "8.0 8.6+PTX 9.0+PTX");
  EXPECT_EQ(Reparsed("sm_120 compute_120 12.0"), "12.0+PTX");
  EXPECT_EQ(Reparsed("H100,a100;RTX 4090+PTX B200"), "8.0 8.9+PTX 9.0 10.0");
}

TEST(CudaArchs, TakeTheNamesThatNvidiaSmiPrints) {
  EXPECT_EQ(Reparsed("NVIDIA H100 80GB HBM3\nNVIDIA A100-SXM4-80GB\nTesla T4\n"), "7.5 8.0 9.0");
  EXPECT_EQ(Reparsed("NVIDIA RTX A6000, NVIDIA GeForce RTX 4070 Ti SUPER"), "8.6 8.9");
  EXPECT_EQ(ParseRocmArchs("AMD Instinct MI300X OAM;gfx90a:xnack-", ""),
            (Strings{"gfx90a:xnack-", "gfx942"}));
  for (const char* name : {"NVIDIA", "80GB", "NVIDIA H100 MIG", "RTX 6000 Ada", "8.0-9.0"}) {
    EXPECT_THROW(Reparsed(name), InputError) << name;
  }
}

TEST(CudaArchs, NameWhatTheyCannotRead) {
  for (const char* word :
       {"9.0b", "9.10", "8..0", "-80", "sm_", "+PTX", "gfx90a", "1.0", "9.0.1"}) {
    EXPECT_THAT([&] { ParseCudaArchs(std::string("8.0;") + word, "THE_LIST"); },
                ThrowsMessage<InputError>(HasSubstr(std::string("THE_LIST: '") + word)));
  }
}

TEST(CudaArchs, BecomeGencodeFlags) {
  EXPECT_EQ(Join(GencodeFlags(ParseCudaArchs("9.0a+PTX 8.0", "")), " "),
            "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a "
            "-gencode arch=compute_90a,code=compute_90a");
}

TEST(CudaArchs, RandomTextIsRefusedOrSurvivesARoundTrip) {
  const Strings pieces = {"8", "9",    "12",  "0", ".", ".0",  "a",
                          "f", "+PTX", "sm_", ";", " ", "\xff"};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (unsigned count = 1 + random() % 5; count > 0; --count)
      text += pieces[random() % pieces.size()];
    std::string once;
    try {
      once = Reparsed(text);
    } catch (const InputError&) {
      continue;
    }
    ++accepted;
    EXPECT_EQ(Reparsed(once), once) << text;
  }
  EXPECT_GT(accepted, 200);
}

TEST(RocmArchs, AreSortedAndChecked) {
  EXPECT_EQ(ParseRocmArchs("gfx942, GFX90A;gfx942 gfx90a:xnack-", ""),
            (Strings{"gfx90a", "gfx90a:xnack-", "gfx942"}));
  EXPECT_EQ(ParseRocmArchs("MI300X gfx942 mi250", ""), (Strings{"gfx90a", "gfx942"}));
  EXPECT_THROW(ParseRocmArchs("9.0", ""), InputError);
  EXPECT_THROW(ParseRocmArchs("H100", ""), InputError);
}

TEST(Version, ComparesByNumberWithMissingPartsAsZero) {
  EXPECT_EQ(Version::Leading("2.11.0+cu130"), Version::Parse("2.11"));
  EXPECT_LT(Version::Leading("2.9"), Version::Leading("2.10.0.dev1"));
  EXPECT_EQ(Version::Leading("12.8.93").Compact(), "128");
  for (const char* text : {"", "2.", "v2", "2.-1", "99999999999"}) {
    EXPECT_FALSE(Version::Parse(text)) << text;
  }
}

}  // namespace
}  // namespace kiln::toolchain
