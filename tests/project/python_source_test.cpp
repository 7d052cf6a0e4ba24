#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "project/python/conventions.h"
#include "project/python/git.h"
#include "project/python/installer.h"
#include "project/python/source.h"
#include "project/python/source_tree.h"

namespace kiln::project::python {
namespace {

TEST(PythonSource, TellsTheKindsApart) {
  const auto kind = [](const char* typed) { return SourceSpec::Parse(typed).KindName(); };
  EXPECT_EQ(kind("demo[extra]>=1"), "requirement");
  EXPECT_EQ(kind("https://example.org/demo-1.tar.gz#sha256=00"), "url");
  EXPECT_EQ(kind("https://example.org/demo"), "git");
  EXPECT_EQ(kind("git@example.org:demo.git"), "git");
  const SourceSpec spec = SourceSpec::Parse("demo @ git+https://u:p@example.org/a#subdirectory=b");
  EXPECT_EQ(spec.Shown(), "git+https://example.org/a");
  EXPECT_EQ(spec.subdirectory, "b");
  EXPECT_THROW(SourceSpec::Parse("git+https://example.org/a#subdirectory=../b"), InputError);
}

TEST(PythonSource, ARevisionFollowsThePathAndAUserDoesNot) {
  const auto parts = [](const char* text) {
    const GitSource git = GitSource::Parse(text).value_or(GitSource());
    return git.url + " " + git.revision;
  };
  EXPECT_EQ(parts("git+ssh://git@example.org/a.git"), "ssh://git@example.org/a.git ");
  EXPECT_EQ(parts("git+https://example.org/a@fix/b"), "https://example.org/a fix/b");
  EXPECT_EQ(parts("git@example.org:a.git@v1"), "git@example.org:a.git v1");
}

TEST(PythonSource, ACopyHasTheSourcesAndNoWayBackToThem) {
  const TempDir temp;
  const fs::path root = temp / "project";
  for (const char* name : {"a.c", "build/helper.py", "build/temp.linux/a.o", "dist/a.whl",
                           "env/pyvenv.cfg", "__pycache__/a.pyc", "out/a", "../shared/b.h"}) {
    WriteFile(root / name, name);
  }
  fs::create_symlink(root / "a.c", root / "inside");
  fs::create_symlink("../shared", root / "outside");
  fs::create_symlink("..", root / "above");
  fs::create_symlink("loop", root / "loop");
  store::Store store(temp / "store");
  const SourceTree tree(root, {root / "out"});
  tree.CopyTo(temp / "copy");

  EXPECT_THAT(ListFiles(temp / "copy"),
              testing::ElementsAre("a.c", "build/helper.py", "inside", "outside/b.h"));
  EXPECT_EQ(SourceTree(temp / "copy").ContentDigest(store), tree.ContentDigest(store));
  WriteFile(temp / "copy/inside", "changed");
  EXPECT_EQ(ReadFile(root / "a.c"), "a.c");
  EXPECT_NE(SourceTree(temp / "copy").ContentDigest(store), tree.ContentDigest(store));
}

TEST(PythonSource, OnlyNamesAndVersionsReachTheInstaller) {
  for (const char* text : {"--index-url=x", "a @ file:///a", "./a", "a.tar.gz", ""}) {
    EXPECT_THAT(
        [&] {
          InstallIntoFolder({}, {text}, "layer", {{"PATH", ""}}, true);
        },
        testing::ThrowsMessage<Error>(testing::HasSubstr("not a name")));
  }
}

TEST(PythonSource, FindsTheSwitchThatStopsADownload) {
  EXPECT_THAT(ForceBuildVariables("X_FORCE_BUILD = os.getenv(\"MY_OP_FORCE_BUILD\", 'FALSE')"),
              testing::ElementsAre("MY_OP_FORCE_BUILD"));
}

}  // namespace
}  // namespace kiln::project::python
