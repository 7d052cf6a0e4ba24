#pragma once

#include <string>

#include "project/recipe/graph.h"
#include "project/recipe/machine.h"

namespace kiln::project::recipe {

// How the GPU architectures that a recipe sets compare with those that it was given.
struct ArchReview {
  std::string variable;  // TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH; "" for the CPU.
  Strings listed;        // In its `env`, or by an `export` in a hook. Empty if it sets none.
  Strings dropped;       // Given, but not listed.
  // The user chose architectures and the recipe has a list of its own, so the choice is imposed.
  bool overruled = false;

  static ArchReview Of(const Node& node, const Machine& machine);
  void Warn(const Machine& machine) const;
};

}  // namespace kiln::project::recipe
