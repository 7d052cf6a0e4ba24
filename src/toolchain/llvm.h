#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"

namespace kiln::toolchain {

// Where Debian and Ubuntu keep each LLVM, whose programs are on PATH only as NAME-VERSION. Newest
// first.
std::vector<fs::path> LlvmPrefixes();

// One of LLVM's programs, such as "llvm-install-name-tool". Throws InputError.
fs::path RequireLlvmProgram(const std::string& name, const Environment& env);

}  // namespace kiln::toolchain
