#pragma once

#include <optional>
#include <string>

#include "base/ticker.h"
#include "engine/engine.h"

namespace kiln::cli {

// "[12/40] 1.2 GiB of 3.4 GiB, about 42 s left: cicc csrc/norm.cu (sm_90)"
std::string FormatProgress(const engine::Progress& progress);

// Shows an engine's progress while it lives: as a live line on a terminal, else as a plain line
// every few seconds. Silent while no step runs.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(const engine::Engine& engine);
  ~ProgressDisplay();

 private:
  double Show();

  const engine::Engine& engine_;
  std::string shown_;
  int logged_done_ = -1;
  int quiet_rounds_ = 0;
  std::optional<Ticker> ticker_;
};

}  // namespace kiln::cli
