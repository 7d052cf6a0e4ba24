// Many callers at once against one server, with the machine's own compilers. `make race` runs this
// under ThreadSanitizer, which is how the compile layer's nodes come to be checked.
#include "shim/server.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <thread>

#include "shim/layout.h"
#include "shim/wire.h"

namespace kiln::shim {
namespace {

Environment WithCudaHome(Environment env) {
  // Where `make test` puts NVIDIA's wheels on a machine without a toolkit.
  for (const fs::path& python : ListFolder(Absolute(".venv/lib"))) {
    env["PATH"] += ":/usr/local/cuda/bin:" + (python / "site-packages/nvidia/cu13/bin").string();
  }
  const fs::path nvcc = FindProgram("nvcc", env).value_or("/usr/local/cuda/bin/nvcc");
  env["CUDA_HOME"] = fs::weakly_canonical(nvcc).parent_path().parent_path();
  return env;
}

struct ServerTest : testing::Test {
  const TempDir folder;
  const Environment env = WithCudaHome(CurrentEnvironment());
  store::Store store{folder / "store"};
  engine::Engine engine{store, {.jobs = 3, .keep_timeline = true}};
  compile::Compiler compiler{engine, {}};
  Server server{engine, compiler, {.env = env}};

  Fd Send(Strings argv, bool ahead = false) const {
    argv[0] = argv[0] == "nvcc" ? env.at("CUDA_HOME") + "/bin/nvcc"
                                : FindProgram(argv[0], env).value_or("").string();
    Fd socket = Connect(server.env().at(kSocketVariable));
    const Call call{.ahead = ahead, .argv = argv, .cwd = folder / "source", .env = server.env()};
    EXPECT_TRUE(SendFields(socket.get(), EncodeCall(call)));
    return socket;
  }

  static compile::Outcome Await(const Fd& socket) {
    return DecodeOutcome(ReceiveFields(socket.get(), kMaxReplyBytes).value_or(Strings()))
        .value_or(compile::Outcome{.status = -1});
  }
};

TEST_F(ServerTest, CallsThatAreGuessedRepeatedAndAbandonedAllGetTheirOwnObject) {
  constexpr int kSources = 6;
  for (int n = 0; n < kSources; ++n) {
    WriteFile(folder / fmt::format("source/{}.cpp", n),
              fmt::format("#include <utility>\nint function_{}() {{ return std::move(1); }}\n", n));
  }
  std::vector<std::jthread> callers;
  callers.reserve(24);
  for (int caller = 0; caller < 24; ++caller) {
    callers.emplace_back([this, caller] {
      const int n = caller % kSources;
      const int role = caller / kSources;
      const Fd socket = Send({"g++", "-c", fmt::format("{}.cpp", n)}, role == 0);
      if (role <= 1) return;
      const compile::Outcome outcome = Await(socket);
      ASSERT_EQ(outcome.products.size(), 1U) << outcome.err;
      EXPECT_THAT(outcome.products[0].bytes, testing::HasSubstr(fmt::format("function_{}", n)));
    });
  }
  callers.clear();
  EXPECT_EQ(server.Finish().failure, "");
  EXPECT_EQ(engine.totals().fallback, 0);
}

TEST_F(ServerTest, ACudaSourcesStagesRunSideBySideWithAFailingCall) {
  WriteFile(folder / "source/k.cu", "__global__ void fill_one(int* out) { *out = 1; }\n");
  WriteFile(folder / "source/bad.cpp", "int wrong = missing;\n");
  const Fd cuda = Send({"nvcc", "-c", "k.cu", "-gencode=arch=compute_80,code=sm_80",
                        "-gencode=arch=compute_90,code=sm_90"});
  EXPECT_THAT(Await(Send({"g++", "-c", "bad.cpp"})).err, testing::HasSubstr("missing"));
  const compile::Outcome outcome = Await(cuda);
  ASSERT_EQ(outcome.products.size(), 1U) << outcome.err;
  EXPECT_THAT(outcome.products[0].bytes, testing::HasSubstr("fill_one"));
}

TEST_F(ServerTest, FinishingEndsWhatIsStillAskedFor) {
  WriteFile(folder / "source/k.cu", "__global__ void fill_one(int* out) { *out = 1; }\n");
  const Fd cuda = Send({"nvcc", "-c", "k.cu"});
  while (engine.progress().total == 0) std::this_thread::yield();
  server.Finish();
  EXPECT_EQ(Await(cuda).status, -1);
  const engine::Progress progress = engine.progress();
  EXPECT_EQ(progress.done, progress.total);
}

}  // namespace
}  // namespace kiln::shim
