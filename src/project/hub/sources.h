#pragma once

#include <vector>

#include "project/hub/manifest.h"
#include "store/store.h"

namespace kiln::project::hub {

// A project on disk. Paths are from `root`, and sorted.
struct Project {
  fs::path root;
  Manifest manifest;
  std::vector<fs::path> package_files;  // What the Python package ships.
  std::vector<fs::path> native_files;   // Listed sources, and every header or source besides.
  std::vector<fs::path> python_files;   // The .py files beside the binding and under tests/.
  // Of build.toml, `package_files` and `native_files`: the same wherever the project lies.
  Digest digest;
};

// `source` is a build.toml or its folder. Throws InputError if the layout is wrong, and warns of an
// old edition.
Project OpenProject(store::Store& store, const fs::path& source);

// Throws InputError if a Python file does not parse, or registers an op under a name that does not
// come from add_op_namespace_prefix, where two versions of the kernel would collide.
void CheckRegistrations(store::Store& store, const Project& project, const fs::path& python);

}  // namespace kiln::project::hub
