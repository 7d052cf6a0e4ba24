#include "shim/client.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "compile/compiler.h"
#include "shim/layout.h"
#include "shim/nix_flags.h"
#include "shim/wire.h"

namespace kiln::shim {
namespace {

[[noreturn]] void BecomeCompiler(Strings words, const Environment& env) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  // nvcc finds its host compiler, and a launcher the compiler it wraps, on PATH.
  unsetenv(kProgramVariable);
  if (env.contains("PATH")) setenv("PATH", PathWithoutShims(Lookup(env, "PATH")).c_str(), 1);
  execv(argv[0], argv.data());
  ThrowSystemError(std::string("cannot start ") + argv[0]);
}

// Such paths mean something else in the server's process.
bool NamesOwnDescriptor(const std::string& argument) {
  return Contains(argument, "/dev/fd/") || Contains(argument, "/proc/self/") ||
         Contains(argument, "/dev/std");
}

[[noreturn]] void ThrowServerGone() {
  // Compiling here instead would start as many compilers as the opened-up job count allows.
  throw Error("the torchkiln process that started this build has stopped",
              "run it again; finished steps are kept");
}

// Nothing if the server leaves the call to us, or ended in good order before it.
std::optional<compile::Outcome> AskServer(const Call& call) {
  const Fd socket = Connect(Lookup(call.env, kSocketVariable));
  if (!socket && errno == ECONNREFUSED) ThrowServerGone();
  if (!socket) return std::nullopt;
  if (!SendFields(socket.get(), EncodeCall(call))) ThrowServerGone();
  std::optional<Strings> reply = ReceiveFields(socket.get(), kMaxReplyBytes);
  if (!reply) ThrowServerGone();
  return DecodeOutcome(std::move(*reply));
}

int ActAsCompiler(const Call& call) {
  const bool send = compile::BenefitsFromEngine(call.argv) &&
                    !IsConfigureProbe(call.argv, call.cwd) &&
                    std::ranges::none_of(call.argv, NamesOwnDescriptor);
  const std::optional<compile::Outcome> outcome = send ? AskServer(call) : std::nullopt;
  if (!outcome) BecomeCompiler(call.argv, call.env);
  WriteAll(STDOUT_FILENO, outcome->out);
  WriteAll(STDERR_FILENO, outcome->err);
  compile::WriteProducts(outcome->products);
  return outcome->status;
}

}  // namespace

std::optional<int> RunIfShim(int argc, char** argv) {
  const std::string_view mode = argc >= 3 ? argv[1] : "";
  if (mode != "--as-compiler" && mode != "--run-ahead") return std::nullopt;
  try {
    const Environment env = CurrentEnvironment();
    const Call call{.ahead = mode == "--run-ahead",
                    .argv = WithNixFlags(Strings(argv + 2, argv + argc), env),
                    .cwd = fs::current_path(),
                    .env = env};
    if (!call.ahead) return ActAsCompiler(call);
    AskServer(call);
    return 0;
  } catch (const Error& error) {
    log::Fail(error.what(), error.hint());
    return 1;
  }
}

bool IsConfigureProbe(const Strings& argv, const fs::path& cwd) {
  const auto in_probe_folder = [](const std::string& path) {
    return Contains(path, "/meson-private/") ||
           (Contains(path, "/CMakeFiles/") &&
            (Contains(path, "/CMakeScratch/") || Contains(path, "/CMakeTmp/") ||
             Contains(path, "/CompilerId")));
  };
  return in_probe_folder(cwd.string() + "/") ||
         std::any_of(argv.begin() + 1, argv.end(), [&](const std::string& argument) {
           return argument.starts_with("conftest.") || in_probe_folder(argument);
         });
}

}  // namespace kiln::shim
