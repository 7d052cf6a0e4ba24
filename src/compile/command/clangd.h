#pragma once

#include <map>
#include <string>
#include <vector>

#include "compile/request.h"

namespace kiln::compile {

// Where a project keeps the headers that only clangd reads.
fs::path ClangdFolder(const fs::path& project);

// Enters the compiles of the project's own sources in its compile_commands.json, and keeps the
// entries for other files. clangd rejects many of GCC's options and most of nvcc's, so an entry has
// only those that decide what a source means. `headers` go in ClangdFolder. A file that cannot
// be written costs a warning.
void WriteCompileCommands(const fs::path& project, const std::vector<Request>& requests,
                          const std::map<fs::path, std::string>& headers = {});

}  // namespace kiln::compile
