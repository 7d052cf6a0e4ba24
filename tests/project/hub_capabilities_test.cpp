#include <gtest/gtest.h>

#include <random>

#include "project/hub/capabilities.h"

namespace kiln::project::hub {
namespace {

using toolchain::CudaArchs;
using toolchain::ParseCudaArchs;

constexpr const char* kCuda126 = "7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0";
constexpr const char* kCuda128 = "7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.1 12.0";
constexpr const char* kCuda130 = "7.5 8.0 8.6 8.7 8.9 9.0 10.0 11.0 12.0 12.1";

std::string Matched(const char* offered, const char* targets, const char* buildable = nullptr) {
  return Join(toolchain::ArchTexts(MatchCapabilities(
                  ParseCudaArchs(offered, ""), ParseCudaArchs(targets, ""),
                  ParseCudaArchs(buildable != nullptr ? buildable : targets, ""))),
              " ");
}

TEST(Capabilities, MatchAsTheHubsBuilderDoes) {
  EXPECT_EQ(Matched("5.0 7.5 8.0 9.0", kCuda126), "7.5 8.0 9.0");
  EXPECT_EQ(Matched("8.0 9.0 9.0a", kCuda130), "8.0 9.0a");
  EXPECT_EQ(Matched("10.0 10.0a", kCuda126), "");
  EXPECT_EQ(Matched("10.0 10.0a", kCuda128), "10.0 10.0a");
  EXPECT_EQ(Matched("10.0 10.0a", kCuda130), "10.0a");
  EXPECT_EQ(Matched("10.1 11.8 12.0", kCuda128), "10.1 12.0");
  EXPECT_EQ(Matched("10.1 11.8 12.0", kCuda130), "12.0");
  EXPECT_EQ(Matched("10.3a 12.1a", kCuda128), "");
  EXPECT_EQ(Matched("10.3a 12.1a", kCuda130), "12.1a");
}

TEST(Capabilities, PtxReachesNewerGenerations) {
  EXPECT_EQ(Matched("8.0+PTX", "9.0 12.0", kCuda130), "8.0+PTX");
  EXPECT_EQ(Matched("8.0", "9.0 12.0", kCuda130), "");
}

TEST(Capabilities, AFamilyEntryServesItsLaterMembers) {
  EXPECT_EQ(Matched("8.0+PTX 10.0f 12.0f", "10.3", "8.0 10.0 10.3"), "10.0f");
  EXPECT_EQ(Matched("10.0a", "10.3", "10.0 10.3"), "");
}

TEST(Capabilities, OneThatNvccDroppedGivesWayToTheTarget) {
  EXPECT_EQ(Matched("7.0 8.0", kCuda130), "7.5 8.0");
}

TEST(Capabilities, ATargetThatAPlainEntryServesIsNeverLost) {
  const CudaArchs all = ParseCudaArchs(kCuda128, "");
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    CudaArchs offered;
    CudaArchs targets;
    for (const toolchain::CudaArch& arch : all) {
      if (random() % 3 == 0) offered.push_back({arch.number, 0, random() % 4 == 0});
      if (random() % 3 == 0) targets.push_back(arch);
    }
    const CudaArchs matched = MatchCapabilities(offered, targets, all);
    for (const toolchain::CudaArch& target : targets) {
      EXPECT_EQ(RunsOn(matched, target.number), RunsOn(offered, target.number));
    }
    EXPECT_LE(matched.size(), targets.size());
  }
}

}  // namespace
}  // namespace kiln::project::hub
