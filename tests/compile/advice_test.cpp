#include "compile/on_demand/advice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kiln::compile {
namespace {

TEST(OnDemandAdvice, ComesOnceWhenKernelsAreMostOfALongBuild) {
  OnDemandAdvice advice;
  const auto said = [&](double seconds, double avoidable) {
    testing::internal::CaptureStderr();
    advice.Add(seconds, avoidable);
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(said(20, 19), "");
  EXPECT_EQ(said(100, 40), "");
  EXPECT_THAT(said(60, 58), testing::HasSubstr("about 1 min 03 s with --kernels on-demand"));
  EXPECT_EQ(said(1000, 990), "");
}

}  // namespace
}  // namespace kiln::compile
