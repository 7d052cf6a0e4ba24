#pragma once

#include "compile/text/preprocess.h"

namespace kiln::compile {

inline constexpr const char* kObjectName = "out.o";

// The closed step that turns preprocessed text into kObjectName. Options that only the
// preprocessor or the linker reads are left out, and so are not in its key.
engine::Step HostCompileStep(Job& job, const HostTool& tool, const Arguments& options,
                             const std::string& language, const SourceText& text, Pruning pruning);
engine::Estimate EstimateHostCompile(const Job& job, Pruning pruning);

// Compiles one C or C++ source. Where only the command itself can say what is wrong, it is run, and
// its outcome is returned.
Task<Built> CompileHost(Job& job);

}  // namespace kiln::compile
