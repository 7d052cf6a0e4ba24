#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "project/output_folder.h"
#include "project/recipe/links.h"
#include "project/recipe/phase_log.h"
#include "project/recipe/tools/tools.h"
#include "shim/nix_flags.h"

namespace kiln::project::recipe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(RecipeDependencies, NamesMatchWholeAndNormalised) {
  const Strings lines = {"torch==1.0", "torchvision>=1", "Foo_Bar[x] (<2) ; python_version < '4'"};
  EXPECT_THAT(EditRequirements(lines, {"torch", "foo-bar"}, {}),
              ElementsAre("torch", "torchvision>=1", "Foo_Bar[x]; python_version < '4'"));
  EXPECT_THAT(EditRequirements(lines, {}, {"torch", "foo.bar"}), ElementsAre("torchvision>=1"));
  EXPECT_THAT(EditRequirements(lines, {}, {"1"}), ElementsAre());
}

TEST(RecipeCmakeReport, NamesTheInputThatWouldSupplyEachPackage) {
  const Catalog catalog = Catalog::Load("/nowhere", {});
  CmakeReport report(catalog, 12);
  for (const char* line :
       {"-- Could NOT find CUB (missing: CUB_INCLUDE_DIR)", "-- Could NOT find CUB (again)",
        "  Could not find a package configuration file provided by", "  \"Exotic\" with any of",
        "  Manually-specified variables were not used by the project:", "", "    USE_CUPTTI", "",
        "-- Build files have been written to: /build", "    not a variable"}) {
    report.See(line);
  }
  EXPECT_THAT(
      report.Take(),
      ElementsAre(HasSubstr("cuda_cccl supplies it (conda install -c conda-forge cuda-cccl"),
                  HasSubstr("Exotic was not found; no known input"),
                  HasSubstr("USE_CUPTTI was set")));
}

TEST(RecipeLinks, MergingPrefersTheFirstAndAddsUnversionedNames) {
  const TempDir root;
  for (const char* file : {"a/include/x/1.h", "a/include/same.h", "b/include/x/2.h",
                           "b/include/same.h", "b/include/y/3.h", "b/lib/libz.so.1"}) {
    WriteFile(root / file, "");
  }
  EXPECT_EQ(MergePrefixes({root / "a", root / "b"}),
            (Links{{"include/same.h", root / "a/include/same.h"},
                   {"include/x/1.h", root / "a/include/x/1.h"},
                   {"include/x/2.h", root / "b/include/x/2.h"},
                   {"include/y", root / "b/include/y"},
                   {"lib/libz.so", root / "b/lib/libz.so.1"},
                   {"lib/libz.so.1", root / "b/lib/libz.so.1"}}));
}

TEST(RecipeOutputs, TheLastGoodBuildOutlivesAFailureAndAKill) {
  const TempDir root;
  const auto open = [&] { return OutputFolder(root / "pkg", root / "locks"); };
  std::string stamp;
  {
    OutputFolder folder = open();
    folder.Begin();
    WriteFile(root / "pkg/out", "good");
    stamp = folder.Commit();
  }
  {
    OutputFolder folder = open();
    folder.Begin();
    WriteFile(root / "pkg/out", "half");
    fs::copy(root.path() / "pkg", root / "as-killed");
  }
  EXPECT_EQ(ReadFile(root / "pkg/out"), "good");

  fs::rename(root / "pkg", root / ".pkg.previous");
  fs::rename(root / "as-killed", root / "pkg");
  EXPECT_EQ(open().Stamp(), stamp);
  WriteFile(root / "pkg/out", "edited");
  EXPECT_NE(open().Stamp(), stamp);
}

TEST(RecipeOutputs, AFolderThatIsNotOursIsLeftAlone) {
  const TempDir root;
  WriteFile(root / "pkg/thesis.txt", "mine");
  EXPECT_THROW(OutputFolder(root / "pkg", root / "locks"), InputError);
  EXPECT_EQ(ReadFile(root / "pkg/thesis.txt"), "mine");
}

TEST(RecipeFlags, ReachCompilesAndLinksButNotQuestions) {
  using shim::WithNixFlags;
  Environment env = {{"NIX_CFLAGS_COMPILE", "-isystem /a -isystem /b -DX -Wno-error"},
                     {"NIX_LDFLAGS", "-rpath /l -L/l"}};
  EXPECT_EQ(ShellJoin(WithNixFlags({"/cc", "-c", "x.c"}, env)), "/cc -c x.c");
  env[shim::kNixFlagsSwitch] = "1";
  EXPECT_EQ(ShellJoin(WithNixFlags({"/cc", "--version"}, env)), "/cc --version");
  EXPECT_EQ(ShellJoin(WithNixFlags({"/nvcc", "-I/a", "-c", "x.cu"}, env)),
            "/nvcc -I/a -c x.cu -isystem /b -DX -Xcompiler -Wno-error");
  EXPECT_THAT(ShellJoin(WithNixFlags({"/cc", "x.o"}, env)),
              testing::EndsWith("-Wno-error -Xlinker -rpath -Xlinker /l -L/l"));
}

}  // namespace
}  // namespace kiln::project::recipe
