#include "shim/client.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/spawn.h"
#include "compile/command/invocation.h"
#include "shim/context.h"
#include "shim/layout.h"
#include "shim/nix_flags.h"
#include "shim/roots.h"
#include "shim/wire.h"

namespace kiln::shim {
namespace {

[[noreturn]] void BecomeCompiler(const Strings& argv) {
  // nvcc finds its host compiler, and a launcher the compiler it wraps, on PATH.
  unsetenv(kProgramVariable);
  if (const char* path = std::getenv("PATH")) setenv("PATH", PathWithoutShims(path).c_str(), 1);
  execv(argv[0].c_str(), PointersTo(argv).data());
  ThrowSystemError("cannot start " + argv[0]);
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
std::optional<compile::Outcome> AskServer(Call call) {
  const Fd socket = Connect(Lookup(call.env, kSocketVariable));
  if (!socket && errno == ECONNREFUSED) ThrowServerGone();
  if (!socket) return std::nullopt;
  call.env = WithoutJobserver(std::move(call.env));
  if (!SendFields(socket.get(), EncodeCall(call))) ThrowServerGone();
  std::optional<Strings> reply = ReceiveFields(socket.get(), kMaxReplyBytes);
  if (!reply) ThrowServerGone();
  return DecodeOutcome(std::move(*reply));
}

// The server of a `build` must see every call, to know what the result depends on.
bool IsInBuild(const Environment& env) {
  return env.contains(kSocketVariable) && !env.contains(kContextVariable);
}

Place PlaceOf(const Call& call) {
  if (IsInBuild(call.env)) return Place::kServer;
  if (MayUseJobserver(call.argv, call.env)) return Place::kCompiler;
  const std::string start = Lookup(call.env, kContextVariable);
  return start.empty() ? Place::kServer : PlaceFor(start);
}

compile::Outcome Serve(const Call& call, bool as_launcher, const OwnEngine& own) {
  if (!IsCompilerName(fs::path(call.argv[0]).filename().native()) ||
      !compile::BenefitsFromEngine(call.argv) || IsConfigureProbe(call.argv, call.cwd) ||
      std::ranges::any_of(call.argv, NamesOwnDescriptor)) {
    BecomeCompiler(call.argv);
  }
  const Place place = PlaceOf(call);
  if (place == Place::kServer) {
    if (std::optional<compile::Outcome> outcome = AskServer(call)) return std::move(*outcome);
    if (!as_launcher || IsInBuild(call.env)) BecomeCompiler(call.argv);
  }
  compile::Request request{.cwd = call.cwd, .env = Layout::Unshim(WithoutJobserver(call.env))};
  request.argv = Layout::Unshim(own.retarget(call.argv));
  if (place == Place::kCompiler) BecomeCompiler(request.argv);
  request.roots = RootsOfCall(request.argv, request.cwd, {});
  return own.compile(request);
}

// Any program is taken if given by its path, since CMake puts a launcher before whatever it has.
bool IsLauncherCall(const std::string& first) {
  return IsCompilerName(first) || IsLauncherName(first) ||
         (Contains(first, "/") && FindProgram(first, {}));
}

// With the real compiler's path in front, and no other launcher.
Strings LaunchedCommand(Strings words, const Environment& env) {
  while (words.size() > 1 && IsLauncherName(fs::path(words[0]).filename().native())) {
    words.erase(words.begin());
  }
  const std::optional<fs::path> compiler = FindCompiler(words[0], env);
  if (!compiler) {
    throw InputError(words[0] + " was not found on PATH", "give its path, or add it to PATH");
  }
  words[0] = *compiler;
  return words;
}

}  // namespace

std::optional<int> RunIfShim(int argc, char** argv, const OwnEngine& own) {
  const std::string_view mode = argc >= 3 ? argv[1] : "";
  const bool as_launcher = argc >= 2 && IsLauncherCall(argv[1]);
  if (!as_launcher && mode != "--as-compiler" && mode != "--run-ahead") return std::nullopt;
  const Environment env = CurrentEnvironment();
  const Strings words =
      as_launcher ? LaunchedCommand({argv + 1, argv + argc}, env) : Strings(argv + 2, argv + argc);
  const Call call{.ahead = mode == "--run-ahead",
                  .argv = WithNixFlags(words, env),
                  .cwd = fs::current_path(),
                  .env = env};
  if (call.ahead) {
    if (PlaceOf(call) == Place::kServer) AskServer(call);
    return 0;
  }
  const compile::Outcome outcome = Serve(call, as_launcher, own);
  WriteAll(STDOUT_FILENO, outcome.out);
  WriteAll(STDERR_FILENO, outcome.err);
  compile::WriteProducts(outcome.products);
  return outcome.status;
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
