#include "engine/sandbox.h"

#include <gmock/gmock.h>
#include <unistd.h>

namespace kiln::engine {
namespace {

struct Sandbox : testing::Test {
  const TempDir root;
  Confinement confinement{.writable = {root / "home/work"},
                          .hidden = {root / "home"},
                          .readable = {root.path(), root / "home/work/store", root / "home/link"},
                          .temporary = root / "scratch"};

  void SetUp() override {
    if (WhyNoSandbox()) GTEST_SKIP() << WhyNoSandbox().value_or("");
    for (const char* file :
         {"plain", "home/secret", "home/work/store/entry", "home/venv/python", "scratch/mine"}) {
      WriteFile(root / file, "text");
    }
    fs::create_symlink(root / "home/venv", root / "home/link");
  }

  ProcessResult Try(const std::string& script, Environment env = {}) const {
    env["PATH"] = "/usr/bin:/bin";
    return RunProcess(
        Confine({.argv = {"sh", "-c", script}, .cwd = root.path(), .env = env}, confinement));
  }
};

TEST_F(Sandbox, WritesReachOnlyWritableFolders) {
  EXPECT_TRUE(Try("echo >home/work/object && echo >/tmp/new && echo >home/private").ok());
  EXPECT_TRUE(fs::exists(root / "home/work/object"));
  EXPECT_TRUE(fs::exists(root / "scratch/new"));
  EXPECT_FALSE(fs::exists(root / "home/private"));
  for (const std::string file : {"plain", "home/work/store/entry", "home/link/python"}) {
    EXPECT_EQ(Try("cat " + file).out, "text");
    EXPECT_FALSE(Try("echo >" + file).ok()) << file;
  }
}

TEST_F(Sandbox, HidesFoldersProcessesAndCapabilities) {
  EXPECT_FALSE(Try("cat home/secret").ok());
  EXPECT_EQ(Try("ls -A /run").out, "");
  EXPECT_FALSE(Try("ls /proc/" + std::to_string(getpid()) + "/exe -l | grep engine_test").ok());
  EXPECT_THAT(Try("grep CapEff /proc/self/status").out, testing::HasSubstr("0000000000000000"));
}

TEST_F(Sandbox, HasItsOwnNetworkUnlessAllowed) {
  const std::string ours = fs::read_symlink("/proc/self/ns/net").string() + "\n";
  EXPECT_THAT(Try("readlink /proc/self/ns/net").out,
              testing::AllOf(testing::StartsWith("net:"), testing::Ne(ours)));
  confinement.network = true;
  EXPECT_EQ(Try("readlink /proc/self/ns/net").out, ours);
}

TEST_F(Sandbox, VariablesApplyOnlyInside) {
  EXPECT_EQ(Try(R"(echo "$A$HOME"; exit 7)", {{"A", "--bind $x"}}).out, "--bind $x\n");
  EXPECT_EQ(Try("exit 7").status, 7);
  EXPECT_EQ(Confine({.argv = {"true"}, .env = Environment{{"LD_PRELOAD", "x"}}}, {}).env,
            Environment());
}

TEST_F(Sandbox, MapsPathsBackToTheMachine) {
  EXPECT_EQ(confinement.HostPath(root / "home/work/a.o"), root / "home/work/a.o");
  EXPECT_EQ(confinement.HostPath("/tmp/mine"), root / "scratch/mine");
  EXPECT_EQ(confinement.HostPath("/usr/include/stdio.h"), "/usr/include/stdio.h");
  EXPECT_EQ(confinement.HostPath(root / "home/secret"), "");
  EXPECT_EQ(confinement.HostPath(root / "home/work/../secret"), "");
}

}  // namespace
}  // namespace kiln::engine
