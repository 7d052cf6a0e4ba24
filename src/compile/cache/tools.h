#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/memo.h"
#include "base/process.h"
#include "compile/command/arguments.h"
#include "compile/request.h"

namespace kiln::compile {

// The variables of a request that reach its steps. All others are left out, so that they can
// neither change a result unseen nor enter a key.
struct StepEnvironment {
  Environment keyed;  // They change what is compiled.
  Environment
      searches;         // Lists of folders, for the preprocessor and the linker: keyed once mapped.
  Environment unkeyed;  // They say where programs are, and those are keyed by content.

  // `also` are those that a wrapper may read.
  static StepEnvironment Of(const Request& request, const Strings& also = {});
  Environment All() const;
};

// A C or C++ compiler driver, with the programs that it starts.
struct HostTool {
  fs::path driver;
  bool is_clang = false;
  std::vector<fs::path> compile_files;  // The driver, the compilers proper and the assembler.
  std::optional<fs::path> linker;
};

// What stands between a compiler's name and its work: wrapper scripts and programs, profiles and
// specs. It is found by observing a dry run that has all the request's variables.
struct Wrapping {
  Strings files;
  Strings variables;  // Those that a program asked for or a script names, whether set or not.
  bool looks_in_cwd = false;
};

// Asks compilers about themselves, each question once.
class ToolCache {
 public:
  const Wrapping& WrappingOf(const Request& request);
  StepEnvironment EnvironmentOf(const Request& request);
  const HostTool& Host(const fs::path& driver, const Arguments& options, const Request& request);
  // What a command that reads no source prints, on both streams. Throws Unsupported if it fails.
  const std::string& Ask(const Strings& argv, const Request& request);

 private:
  Memo<Strings, Wrapping> wrappings_;
  Memo<Strings, HostTool> hosts_;
  Memo<Strings, std::string> answers_;
};

// Stands for what -march=native would find out.
Digest ProcessorDigest();

}  // namespace kiln::compile
