#include "toolchain/host_compiler.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

// "gcc 12.2.0" or "clang 14.0.6", from its predefined macros: names and banners vary too much.
ProbeResult AskCompiler(const fs::path& cxx, const Environment& env) {
  const std::string answer =
      RunChecked({.argv = {cxx, "-E", "-P", "-x", "c++", "-"},
                  .env = env,
                  .input = "#ifdef __clang__\n"
                           "clang __clang_major__ __clang_minor__ __clang_patchlevel__\n"
                           "#else\n"
                           "gcc __GNUC__ __GNUC_MINOR__ __GNUC_PATCHLEVEL__\n"
                           "#endif\n",
                  .timeout_seconds = 60});
  const Strings words = SplitAny(answer);
  if (words.size() != 4) throw InputError(cxx.string() + " is neither GCC nor Clang");
  return {.answer = fmt::format("{} {}.{}.{}", words[0], words[1], words[2], words[3]),
          .watched = {cxx}};
}

// The program that $CXX or $CC names. A cache in front of it is left out, since the engine is one.
std::optional<fs::path> NamedCompiler(const char* variable, const Environment& env) {
  const std::string value = Lookup(env, variable);
  Strings words = Present(value) ? Strings{value} : ShellSplit(value);
  if (words.size() > 1 && words[0].ends_with("ccache")) words.erase(words.begin());
  if (words.empty()) return std::nullopt;
  if (words.size() > 1) {
    throw InputError(fmt::format("{} is '{}', which is more than a program", variable, value),
                     fmt::format("set it to the compiler alone, and put flags in {}FLAGS",
                                 std::string_view(variable) == "CC" ? "C" : "CXX"));
  }
  if (Contains(words[0], "/")) {
    if (const std::optional<fs::path> found = FindProgram(words[0], env)) return Absolute(*found);
  } else if (const std::vector<fs::path> found = RealProgramsOnPath(words[0], env);
             !found.empty()) {
    return found[0];
  }
  throw InputError(fmt::format("{} is '{}', which was not found", variable, value),
                   fmt::format("install it, or unset {}", variable));
}

fs::path MatchingCCompiler(const fs::path& cxx) {
  const std::string name = cxx.filename();
  for (const auto& [from, to] : {std::pair{"clang++", "clang"}, {"g++", "gcc"}, {"c++", "cc"}}) {
    const fs::path cc = cxx.parent_path() / ReplaceAll(name, from, to);
    if (Contains(name, from) && Present(cc)) return cc;
  }
  return {};
}

HostCompiler InspectCompiler(store::Store& store, const fs::path& cxx, const Environment& env) {
  const Strings words =
      SplitAny(Remember(store, {"c++", cxx}, [&] { return AskCompiler(cxx, env); }));
  return {.cxx = cxx,
          .cc = NamedCompiler("CC", env).value_or(MatchingCCompiler(cxx)),
          .clang = words.at(0) == "clang",
          .version = Version::Leading(words.at(1))};
}

bool NvccAccepts(const HostCompiler& host, const CudaToolkit* cuda, const Environment& env) {
  const std::string flags = Lookup(env, "NVCC_APPEND_FLAGS") + Lookup(env, "NVCC_PREPEND_FLAGS");
  if (cuda == nullptr || Contains(flags, "-allow-unsupported-compiler")) return true;
  const int newest = host.clang ? cuda->newest_clang : cuda->newest_gcc;
  return newest == 0 || host.version[0] <= newest;
}

[[noreturn]] void ThrowTooNew(const HostCompiler& host, const CudaToolkit& cuda) {
  throw InputError(
      fmt::format("nvcc {} does not accept {} ({}): the newest it takes is version {}",
                  cuda.version.Text(), host.Text(), host.cxx.string(),
                  host.clang ? cuda.newest_clang : cuda.newest_gcc),
      fmt::format("install g++-{} and leave CXX unset, or name it in CXX", cuda.newest_gcc));
}

}  // namespace

std::string HostCompiler::Text() const {
  return fmt::format("{} {}", clang ? "clang++" : "g++", version.Text());
}

HostCompiler FindHostCompiler(store::Store& store, const Environment& env,
                              const CudaToolkit* cuda) {
  if (const std::optional<fs::path> named = NamedCompiler("CXX", env)) {
    HostCompiler host = InspectCompiler(store, *named, env);
    if (!NvccAccepts(host, cuda, env)) ThrowTooNew(host, *cuda);
    return host;
  }
  constexpr int kOldestGcc = 9;  // What Torch's headers need.
  Strings names = {"g++", "c++"};
  for (int major = cuda != nullptr ? cuda->newest_gcc : 0; major >= kOldestGcc; --major) {
    names.push_back(fmt::format("g++-{}", major));
  }
  names.emplace_back("clang++");
  std::optional<HostCompiler> refused;
  for (const std::string& name : names) {
    for (const fs::path& cxx : RealProgramsOnPath(name, env)) {
      HostCompiler host = InspectCompiler(store, cxx, env);
      if (NvccAccepts(host, cuda, env)) {
        if (refused) {
          log::Note(fmt::format("using {}, since nvcc does not accept {}", cxx.string(),
                                refused->Text()));
        }
        return host;
      }
      if (!refused) refused = host;
    }
  }
  if (refused && cuda != nullptr) ThrowTooNew(*refused, *cuda);
  throw InputError("there is no C++ compiler on PATH", "install g++, or name one in CXX");
}

}  // namespace kiln::toolchain
