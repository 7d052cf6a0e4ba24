#pragma once

#include <string>

#include "base/files.h"
#include "project/artifact.h"

namespace kiln::project {

// What a project's files say that its build compiles. Build scripts commonly skip that part without
// a word when they see no GPU, or go on when it fails, and the package then fails much later.
class DeclaredExtensions {
 public:
  // `project` holds the build files, and lies in `tree`, which holds the sources.
  DeclaredExtensions(const fs::path& project, const fs::path& tree);

  // Sets whether the product must hold GPU code, and warns where it has less than was declared but
  // may work all the same. `gpu_demanded`: the user named a GPU backend for it.
  void Judge(const Artifact& artifact, bool gpu_demanded, Product& product) const;

 private:
  bool has_extension_ = false;
  bool compiles_for_gpu_ = false;
  fs::path gpu_source_;  // One that is no example or test, if there is such.
};

}  // namespace kiln::project
