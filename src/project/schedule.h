#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "engine/engine.h"

namespace kiln::project {

// A derivation, a cell of a matrix or a package of an environment.
struct ScheduledBuild {
  std::vector<std::size_t> needs;  // Earlier builds.
  std::function<void()> run;
};

// Runs each once those that it needs have returned, and several at a time, so that the engine has
// all their compiles to choose from. After an exception no more are started, and it is thrown when
// the others have ended.
void RunBuilds(const engine::Engine& engine, const std::vector<ScheduledBuild>& builds);

}  // namespace kiln::project
