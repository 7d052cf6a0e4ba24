#pragma once

namespace kiln::compile {

struct CompileSettings {
  bool prune = true;
  bool verify = false;  // Also build unpruned, and fail where the two differ.
};

}  // namespace kiln::compile
