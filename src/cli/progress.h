#pragma once

#include <string>
#include <thread>

#include "engine/engine.h"

namespace kiln::cli {

// "[12/40] 1.2 GiB of 3.4 GiB, about 42 s left: cicc csrc/norm.cu (sm_90)"
std::string FormatProgress(const engine::Progress& progress);

// Shows an engine's progress while it lives: as a live line on a terminal, else as a plain line
// every few seconds. Silent while no step runs.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(const engine::Engine& engine);

 private:
  std::jthread thread_;
};

}  // namespace kiln::cli
