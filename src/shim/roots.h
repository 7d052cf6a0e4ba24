#pragma once

#include <vector>

#include "compile/request.h"

namespace kiln::shim {

// The folders of a call whose location is an accident, such as pip's and uv's temporary folders.
//
//   source  the nearest folder above the source file with a setup.py or a pyproject.toml; else the
//           top of its CMake or Meson project; else the file's own folder
//   build   the nearest folder from `cwd` up with a CMakeCache.txt or a build.ninja; else `cwd`,
//           unless that is in `source`
//
// Where the caller knows the roots, only a `build` inside them is added.
std::vector<compile::Root> RootsOfCall(const Strings& argv, const fs::path& cwd,
                                       std::vector<compile::Root> known);

}  // namespace kiln::shim
