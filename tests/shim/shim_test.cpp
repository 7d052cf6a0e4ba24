#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <random>

#include "base/process.h"
#include "shim/client.h"
#include "shim/layout.h"
#include "shim/retarget.h"
#include "shim/roots.h"
#include "shim/wire.h"

namespace kiln::shim {
namespace {

std::string Rewritten(const std::string& flags, const std::string& wanted) {
  const Strings argv = Retarget(SplitAny(flags), toolchain::ParseCudaArchs(wanted, "test")).argv;
  return ReplaceAll(Join(argv, " "), "-gencode arch=compute_", "+");
}

TEST(Retarget, KnowsEverySpelling) {
  for (const char* flags :
       {"-gencode arch=compute_75,code=sm_75", "-gencode=arch=compute_75,code=[sm_75,compute_75]",
        "--generate-code=arch=compute_75,code=\"sm_75,compute_75\"", "-arch=sm_75", "-arch all",
        "--gpu-architecture compute_75 --gpu-code=sm_75", "-arch=native", ""}) {
    EXPECT_EQ(Rewritten(std::string("nvcc ") + flags + " -c a.cu", "8.0"),
              "nvcc -c a.cu +80,code=sm_80");
  }
}

TEST(Retarget, KeepsWhatASourceRequires) {
  EXPECT_EQ(Rewritten("nvcc -arch=sm_90a", "8.0"), "nvcc -arch=sm_90a");
  EXPECT_EQ(Rewritten("nvcc -gencode arch=compute_80,code=sm_80 -gencode "
                      "arch=compute_90a,code=sm_90a",
                      "8.6;9.0"),
            "nvcc +86,code=sm_86 +90a,code=sm_90a");
  EXPECT_EQ(Rewritten("nvcc -ptx -arch=sm_80", "8.6;9.0"), "nvcc -ptx -arch=sm_80");
  EXPECT_EQ(Rewritten("nvcc -gencode arch=compute_80,code=lto_80", "9.0"), "nvcc +90,code=lto_90");
  EXPECT_EQ(Rewritten("nvcc -Xptxas -arch=x", "9.0"), "nvcc -Xptxas -arch=x +90,code=sm_90");
}

std::string Built(const std::string& named, const std::string& wanted, const char* mode = "") {
  const Strings flags = toolchain::GencodeFlags(toolchain::ParseCudaArchs(named, "test"));
  const Retargeted call =
      Retarget(flags, toolchain::ParseCudaArchs(wanted, "test"), ParseRetargetMode(mode));
  return Join(toolchain::ArchTexts(Retarget(call.argv, {}).built), " ");
}

TEST(Retarget, NeverWidensAChoiceForOneFile) {
  EXPECT_EQ(Built("8.9", "8.0 8.9"), "8.9");
  EXPECT_EQ(Built("8.0", "8.0 8.9 9.0"), "8.0");
  EXPECT_EQ(Built("8.0+PTX", "8.6 9.0"), "8.6+PTX");
  EXPECT_EQ(Built("8.9 9.0 12.0", "8.6 9.0"), "9.0");
  EXPECT_EQ(Built("7.5 8.0 9.0", "8.6 9.0 12.0"), "8.6 9.0 12.0");
  EXPECT_EQ(Built("7.0", "8.6 9.0"), "8.6 9.0");
  EXPECT_EQ(Built("8.0", "8.0 9.0", "all"), "8.0 9.0");
  EXPECT_EQ(Built("7.5 8.0", "9.0", "off"), "7.5 8.0");
}

TEST(Retarget, KeepsAFamilyHoweverItIsSpelt) {
  EXPECT_EQ(Rewritten("nvcc -arch=compute_100f -code=sm_100", "10.0"),
            "nvcc -arch=compute_100f -code=sm_100");
  EXPECT_EQ(Rewritten("nvcc -arch=sm_80 -gencode arch=compute_100f,code=sm_100", "10.3"),
            "nvcc +100f,code=sm_100f");
}

TEST(ShimWire, ACallSurvivesTheSocketAndACutOneIsRefused) {
  const Call call{true, {"/usr/bin/g++", "", "\xff a\n"}, "/a b", {{"A", "b=c"}, {"EMPTY", ""}}};
  const auto through_socket = [&](std::size_t keep) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    const Fd near(ends[0]);
    const Fd far(ends[1]);
    SendFields(near.get(), EncodeCall(call));
    std::array<char, 4096> bytes{};
    const std::size_t size = recv(far.get(), bytes.data(), bytes.size(), 0);
    WriteAll(near.get(), {bytes.data(), std::min(keep, size)});
    shutdown(near.get(), SHUT_WR);
    return ReceiveFields(far.get(), kMaxCallBytes);
  };
  std::size_t keep = 0;
  while (keep < 4096 && !through_socket(keep)) ++keep;
  const Call back = DecodeCall(through_socket(keep).value_or(Strings())).value_or(Call());
  EXPECT_EQ(std::tie(back.ahead, back.argv, back.cwd, back.env),
            std::tie(call.ahead, call.argv, call.cwd, call.env));
}

TEST(ShimWire, WhateverDecodesHasAProgramAndAnAbsoluteFolder) {
  std::mt19937 random(1);
  const Strings words = {"call-1", "", "/a", "b", "A=1", std::string(1, '\0')};
  int decoded = 0;
  for (int round = 0; round < 5000; ++round) {
    Strings fields = {"call-1"};
    for (unsigned count = random() % 6; count > 0; --count) fields.push_back(words[random() % 6]);
    const std::optional<Call> call = DecodeCall(fields);
    if (!call) continue;
    ++decoded;
    EXPECT_TRUE(!call->argv.empty() && call->cwd.is_absolute());
  }
  EXPECT_GT(decoded, 0);
}

TEST(ShimWire, ASocketMayLieDeep) {
  const TempDir temp;
  const fs::path folder = temp / std::string(200, 'x');
  MakeDirectories(folder);
  const Fd listener = Listen(folder / "socket");
  EXPECT_TRUE(Connect(folder / "socket"));
}

TEST(ShimLayout, StandsInForCompilersAndForNothingElse) {
  const TempDir temp;
  for (const char* name : {"bin/g++", "bin/gcc-ar", "own/gcc-13", "cuda/bin/nvcc", "ccache"}) {
    WriteFile(temp / name, "#!/bin/sh\necho \"$0\" \"$@\"\n", true);
  }
  WriteFile(temp / "cuda/include/cuda.h", "header");
  MakeDirectories(temp / "masks");
  fs::create_symlink(temp / "ccache", temp / "masks/g++");
  const Environment plain = {{"PATH", (temp / "masks").string() + ":" + (temp / "bin").string()},
                             {"CC", "ccache " + (temp / "own/gcc-13").string() + " -m64"},
                             {"CUDA_HOME", temp / "cuda"}};
  const Layout layout(temp / "a store", plain);
  const Environment& env = layout.env();
  const std::string home = env.at("CUDA_HOME");

  EXPECT_TRUE(IsPlainPath(home));
  EXPECT_EQ(ReadFile(home + "/include/cuda.h"), "header");
  EXPECT_EQ(RunChecked({.argv = {"g++", "a"}, .env = env}), (temp / "bin/g++ a\n").string());
  EXPECT_EQ(layout.CompilerFor(home + "/bin/nvcc"), temp / "cuda/bin/nvcc");
  EXPECT_EQ(layout.CompilerFor(temp / "bin/gcc-ar"), std::nullopt);
  EXPECT_EQ(layout.Unshim("-I" + home + "/include"), "-I" + (temp / "cuda/include").string());
  EXPECT_EQ(layout.Unshim(env).at("CC"), (temp / "own/gcc-13 -m64").string());
  EXPECT_EQ(layout.Unshim(env).at("PATH"), plain.at("PATH"));
  EXPECT_EQ(Layout(temp / "a store", plain).env(), env);
  EXPECT_EQ(Layout(temp / "a store", env).env().at("CUDA_HOME"), home);
}

TEST(ShimRoots, NamesTheFoldersThatInstallersMakeUp) {
  const TempDir temp;
  for (const char* name : {"pip-1/setup.py", "pip-1/build/temp/build.ninja", "jit/build.ninja"}) {
    WriteFile(temp / name, "");
  }
  const auto roots = [&](const std::string& command, const char* cwd) {
    Strings found;
    const std::string top = temp.path().string() + "/";
    for (const compile::Root& root :
         RootsOfCall(SplitAny(ReplaceAll(command, "~", top)), temp / cwd, {})) {
      found.push_back(root.name + "=" + ReplaceAll(root.path.string(), top, ""));
    }
    return Join(found, " ");
  };
  EXPECT_EQ(roots("g++ -c csrc/a.cpp", "pip-1"), "source=pip-1");
  EXPECT_EQ(roots("g++ -c ~pip-1/csrc/a.cpp", "pip-1/build/temp"),
            "source=pip-1 build=pip-1/build/temp");
  EXPECT_EQ(roots("g++ -c ~jit/main.cpp", "jit"), "build=jit");
  EXPECT_EQ(roots("g++ -c ~mine/op.cpp", "jit"), "source=mine build=jit");
}

TEST(ShimClient, RecognisesConfigureProbes) {
  EXPECT_TRUE(IsConfigureProbe({"cc", "-c", "a.c"}, "/b/CMakeFiles/CMakeScratch/TryCompile-x"));
  EXPECT_TRUE(IsConfigureProbe({"cc", "/b/meson-private/tmp1/testfile.c"}, "/b"));
  EXPECT_FALSE(IsConfigureProbe({"cc", "-c", "a.c", "-o", "CMakeFiles/a.dir/a.c.o"}, "/b"));
}

}  // namespace
}  // namespace kiln::shim
