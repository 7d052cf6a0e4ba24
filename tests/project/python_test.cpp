#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "project/python/conventions.h"
#include "project/python/installer.h"

namespace kiln::project::python {
namespace {

TEST(PythonPackage, OnlyNamesAndVersionsReachTheInstaller) {
  for (const char* text : {"--index-url=x", "a @ file:///a", "./a", "a.tar.gz", ""}) {
    EXPECT_THAT(
        [&] {
          InstallIntoFolder({}, {text}, "layer", {{"PATH", ""}}, true);
        },
        testing::ThrowsMessage<Error>(testing::HasSubstr("not a name")));
  }
}

TEST(PythonPackage, FindsTheSwitchThatStopsADownload) {
  EXPECT_THAT(ForceBuildVariables("X_FORCE_BUILD = os.getenv(\"MY_OP_FORCE_BUILD\", 'FALSE')"),
              testing::ElementsAre("MY_OP_FORCE_BUILD"));
}

}  // namespace
}  // namespace kiln::project::python
