#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "project/python/conventions.h"
#include "project/python/installer.h"
#include "source/git.h"
#include "source/source.h"
#include "source/tree.h"

namespace kiln::source {
namespace {

TEST(Source, TellsTheKindsApart) {
  const auto kind = [](const char* typed) { return SourceSpec::Parse(typed).KindName(); };
  EXPECT_EQ(kind("demo[extra]>=1"), "requirement");
  EXPECT_EQ(kind("https://example.org/demo-1.tar.gz#sha256=00"), "url");
  EXPECT_EQ(kind("https://example.org/demo-1-py3-none-any.whl?a=b"), "url");
  EXPECT_EQ(kind("https://example.org/demo"), "git");
  EXPECT_EQ(SourceSpec::Parse("git+ssh://git@example.org/a").Shown(),
            "git+ssh://git@example.org/a");
  EXPECT_EQ(kind("git@example.org:demo.git"), "git");
  const SourceSpec spec = SourceSpec::Parse("demo @ git+https://u:p@example.org/a#subdirectory=b");
  EXPECT_EQ(spec.Shown(), "git+https://example.org/a");
  EXPECT_EQ(spec.subdirectory, "b");
  EXPECT_THROW(SourceSpec::Parse("git+https://example.org/a#subdirectory=../b"), InputError);
}

TEST(Source, ARevisionFollowsThePathAndAUserDoesNot) {
  const auto parts = [](const char* text) {
    const GitSource git = GitSource::Parse(text).value_or(GitSource());
    return git.url + " " + git.revision;
  };
  EXPECT_EQ(parts("git+ssh://git@example.org/a.git"), "ssh://git@example.org/a.git ");
  EXPECT_EQ(parts("git+https://example.org/a@fix/b"), "https://example.org/a fix/b");
  EXPECT_EQ(parts("git@example.org:a.git@v1"), "git@example.org:a.git v1");
}

TEST(Source, ACopyHasTheSourcesAndNoWayBackToThem) {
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
  const SourceTree tree(store, root, {.excluded = {root / "out"}});
  tree.CopyTo(temp / "copy");

  EXPECT_THAT(ListFiles(temp / "copy"),
              testing::ElementsAre("a.c", "build/helper.py", "inside", "outside/b.h"));
  EXPECT_EQ(SourceTree(store, temp / "copy").ContentDigest(), tree.ContentDigest());
  WriteFile(temp / "copy/inside", "changed");
  EXPECT_EQ(ReadFile(root / "a.c"), "a.c");
  EXPECT_NE(SourceTree(store, temp / "copy").ContentDigest(), tree.ContentDigest());
}

}  // namespace
}  // namespace kiln::source
