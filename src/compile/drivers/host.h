#pragma once

#include <variant>

#include "compile/text/preprocess.h"

namespace kiln::compile {

inline constexpr const char* kObjectName = "out.o";

// What compiling so much preprocessed text takes, without history.
inline double GuessCompileSeconds(std::uint64_t bytes) {
  return 0.05 + 2e-6 * static_cast<double>(bytes);
}

// The closed step that turns preprocessed text into kObjectName. Options that only the
// preprocessor or the linker reads are left out, and so are not in its key.
engine::Step HostCompileStep(Job& job, const HostTool& tool, const Arguments& options,
                             const std::string& language, const SourceText& text);

// Compiles one C or C++ source. Where only the command itself can say what is wrong, it is run, and
// its outcome is returned.
std::variant<Result, Outcome> CompileHost(Job& job);

}  // namespace kiln::compile
