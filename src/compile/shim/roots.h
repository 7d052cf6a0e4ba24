#pragma once

#include <vector>

#include "compile/request.h"

namespace kiln::compile::shim {

// `known`, and the other folders of this call whose location is an accident, such as pip's and
// uv's temporary folders. A name that `known` has is not looked for.
//
//   source    the nearest folder above the source file with a setup.py or a pyproject.toml; else
//             the top of its CMake or Meson project; else the file's own folder
//   build     the nearest folder from `cwd` up with a CMakeCache.txt or a build.ninja; else `cwd`,
//             unless that is in `source`
//   packages  each site-packages folder that an argument leads into: then packages-2, ...
//   venv      the include/ of a virtual environment, which setuptools passes
std::vector<Root> RootsOfCall(const Strings& argv, const fs::path& cwd, std::vector<Root> known);

}  // namespace kiln::compile::shim
