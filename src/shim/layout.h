#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

// The shims on disk. Build folders remember their compilers by path, so these paths depend only on
// the compilers behind them, and a shim is a two-line script that runs its compiler when torchkiln
// is not there, even after torchkiln was moved or removed.
//
//   shims-1/bin-HASH/g++            one for each compiler on PATH, or one that a variable names
//   shims-1/toolkit-HASH/bin/nvcc   amid links to the rest of the toolkit: a CUDA_HOME
//   shims-1/python-HASH/            the modules in data/, for PYTHONPATH
//   shims-1/python-HASH/bin/ninja   for JIT builds: see jit_ninja.h
namespace kiln::shim {

constexpr const char* kProgramVariable = "TORCHKILN_SHIM_PROGRAM";
constexpr const char* kSocketVariable = "TORCHKILN_SHIM_SOCKET";
// Options for the calls that are served in their own process, as they would be typed.
constexpr const char* kFlagsVariable = "TORCHKILN_LAUNCHER_FLAGS";
// Only for a command of the user's own, which sees the machine as we do.
constexpr const char* kContextVariable = "TORCHKILN_SHIM_CONTEXT";  // See context.h.
constexpr const char* kJitVariable = "TORCHKILN_SHIM_JIT";          // The folder of ninja's shim.
// Pairs of words: the value that a variable such as CXX has been given, and the one that it had.
constexpr const char* kReplacedVariable = "TORCHKILN_SHIM_REPLACED";

class Layout {
 public:
  // Writes the shims that `env` calls for and are not there yet: in the store, unless `env` has
  // been through WithLastingShims.
  Layout(const fs::path& store_root, const Environment& env);

  const fs::path& folder() const { return folder_; }
  const fs::path& python_folder() const { return python_folder_; }
  // `env` with the shims in place.
  const Environment& env() const { return env_; }
  // The compiler meant by the path of a shim or of a compiler that has one.
  std::optional<fs::path> CompilerFor(const std::string& path) const;
  // `text` with every path into any folder of shims turned into the one that it stands for.
  static std::string Unshim(std::string text);
  static Environment Unshim(Environment env);
  static Strings Unshim(Strings argv);

 private:
  fs::path AddCompilers(const std::map<std::string, fs::path>& compilers);
  void AddNamedCompiler(const char* variable, const Environment& plain);
  void AddToolkit(const Strings& variables, const std::string& driver);
  void BypassOtherCaches(const Environment& plain);
  void AddPythonHooks();
  void AddShim(const fs::path& shim, const fs::path& compiler);

  fs::path folder_;
  fs::path python_folder_;
  Environment env_;
  std::map<std::string, fs::path> compilers_;  // By the path of the shim.
};

// For a command whose build folders outlive it. A cache may be deleted at any time, so its shims go
// with the user's data instead.
Environment WithLastingShims(Environment env);

// "g++", "clang-16", "x86_64-conda-linux-gnu-cc", but not "gcc-ar" or "c99-gcc".
bool IsHostCompilerName(std::string_view name);
bool IsCompilerName(std::string_view name);  // Those, nvcc and hipcc.
bool IsLauncherName(std::string_view name);  // "ccache"
// The compiler that a name or a path means, past shims and the links of other compiler caches.
std::optional<fs::path> FindCompiler(const std::string& name, const Environment& env);
std::string PathWithoutShims(const std::string& search_path);
// Whether build systems can paste the path into a command or a ninja file unquoted, as they do.
bool IsPlainPath(const fs::path& path);
// The system's temporary folder, or /tmp if that is not a plain path.
fs::path PlainTemporaryFolder();

}  // namespace kiln::shim
