#pragma once

#include "compile/compiler.h"
#include "engine/engine.h"
#include "project/options.h"
#include "store/store.h"

namespace kiln::project {

// All that the pipeline and the front ends work with.
struct Context {
  const BuildOptions& options;
  const Environment& env;  // Ours, with --env applied.
  store::Store& store;
  engine::Engine& engine;
  compile::Compiler& compiler;
  toolchain::Provisioner* provisioner = nullptr;  // Set where toolchains are installed on demand.
};

}  // namespace kiln::project
