#pragma once

#include <optional>
#include <string>

#include "compile/command/arguments.h"
#include "compile/command/depfile.h"
#include "compile/request.h"

namespace kiln::compile {

enum class Action {
  kCompileHost,  // One C or C++ source to an object.
  kCompileCuda,  // The same through nvcc, which may also be given a C or C++ source.
  kCompileHip,   // The same through hipcc.
  kLinkShared,
  kOther,  // Runs as it is, and that is no fallback.
};

// What a compiler command asks for.
struct Invocation {
  Action action = Action::kOther;
  // Without the output, the dependency options and, for a compile, the source, -c and -x.
  Arguments options;
  std::string source;    // As spelled.
  std::string language;  // "c", "c++", "cu" or "hip".
  std::string output;    // As spelled, or the compiler's default.
  std::optional<DepfileRequest> depfile;
};

// With those that nvcc takes from variables, and those in response files.
Arguments ArgumentsOf(const Request& request);

// Throws Unsupported for a compile that cannot be split or cached faithfully.
Invocation Interpret(const Request& request);

// False for calls that gain nothing from the engine, such as `--version`, `-E` or reading from
// stdin. A shim runs those itself. Looks at the arguments alone.
bool BenefitsFromEngine(const Strings& argv);

inline bool IsHipcc(const fs::path& program) { return program.filename() == "hipcc"; }

// The first word that names a source file, or "".
std::string SourceAmong(const Strings& argv);
// That source, else the command's output, else its program.
std::string NameOfCommand(const Request& request);

}  // namespace kiln::compile
