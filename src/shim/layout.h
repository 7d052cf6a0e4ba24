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
namespace kiln::shim {

constexpr const char* kProgramVariable = "TORCHKILN_SHIM_PROGRAM";
constexpr const char* kSocketVariable = "TORCHKILN_SHIM_SOCKET";

class Layout {
 public:
  // Writes the shims that `env` calls for and are not there yet.
  Layout(const fs::path& store_root, const Environment& env);

  const fs::path& folder() const { return folder_; }
  // `env` with the shims in place.
  const Environment& env() const { return env_; }
  // The compiler meant by the path of a shim or of a compiler that has one.
  std::optional<fs::path> CompilerFor(const std::string& path) const;
  // `text` with every path into the shims turned into the one that it stands for.
  std::string Unshim(std::string text) const;
  Environment Unshim(Environment env) const;

 private:
  fs::path AddCompilers(const std::map<std::string, fs::path>& compilers);
  void AddNamedCompiler(const char* variable, const Environment& plain);
  void AddToolkit(const Strings& variables, const std::string& driver);
  void AddPythonHooks();
  void AddShim(const fs::path& shim, const fs::path& compiler);

  fs::path folder_;
  Environment env_;
  std::map<std::string, fs::path> compilers_;  // By the path of the shim.
  std::map<std::string, fs::path> toolkits_;   // By the path of the view.
};

// "g++", "clang-16", "x86_64-conda-linux-gnu-cc", but not "gcc-ar" or "c99-gcc".
bool IsHostCompilerName(std::string_view name);
std::string PathWithoutShims(const std::string& search_path);
// Whether build systems can paste the path into a command or a ninja file unquoted, as they do.
bool IsPlainPath(const fs::path& path);
// The system's temporary folder, or /tmp if that is not a plain path.
fs::path PlainTemporaryFolder();

}  // namespace kiln::shim
