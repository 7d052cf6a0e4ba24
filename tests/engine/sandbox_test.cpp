#include "engine/sandbox.h"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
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

TEST_F(Sandbox, IsLookedIntoAsItSeesItself) {
  fs::create_symlink("../secret", root / "home/work/to-secret");
  fs::create_symlink(root / "home", root / "home/work/to-home");
  fs::create_symlink("/tmp/mine", root / "home/work/to-mine");
  fs::create_symlink("loop", root / "home/work/loop");
  ASSERT_EQ(mkfifo((root / "home/work/pipe").c_str(), 0600), 0);
  const SandboxView view(confinement);
  for (const std::string path :
       {"plain", "home/secret", "home/work/../secret", "home/work/to-secret", "home/link/python",
        "home/work/to-home/secret", "home/work/to-home/work/store/entry", "home/work/to-mine",
        "home/work/loop", "home/work/pipe", "/tmp/mine"}) {
    const ProcessResult inside = Try("test -f " + path + " && cat " + path);
    EXPECT_EQ(view.Read(root / path, 100), inside.ok() ? std::optional(inside.out) : std::nullopt)
        << path;
  }
  EXPECT_EQ(view.Locate("/tmp/mine"), root / "scratch/mine");
  EXPECT_EQ(view.Locate(root / "home/work/to-secret"), "");
  EXPECT_EQ(view.Read("/proc/self/environ", 1 << 20), std::nullopt);
  EXPECT_EQ(view.Read(root / "plain", 3), std::nullopt);
}

TEST_F(Sandbox, ShowsOnlyTheSocketsThatAreNamed) {
  Try(":");  // One that is bound after the first command is covered too.
  std::vector<Fd> listeners;
  for (const char* name : {"named", "other", "home/venv/other"}) {
    sockaddr_un address{.sun_family = AF_UNIX};
    (root / name).native().copy(address.sun_path, sizeof address.sun_path - 1);
    const Fd& listener = listeners.emplace_back(socket(AF_UNIX, SOCK_STREAM, 0));
    ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  }
  confinement.readable.push_back(root / "named");
  EXPECT_EQ(Try("for s in named other home/*/other; do test -S $s && echo $s; done").out,
            "named\n");
}

}  // namespace
}  // namespace kiln::engine
