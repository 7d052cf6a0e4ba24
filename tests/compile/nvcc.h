#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"

namespace kiln::compile {

// The machine's, else the one that scripts/setup.sh installs.
inline std::string Nvcc() {
  std::string path = Lookup(CurrentEnvironment(), "PATH") + ":/usr/local/cuda/bin";
  for (const fs::path& python : ListFolder(Absolute(".venv/lib"))) {
    path += ":" + (python / "site-packages/nvidia/cu13/bin").string();
  }
  return FindProgram("nvcc", {{"PATH", path}}).value_or("nvcc");
}

}  // namespace kiln::compile
