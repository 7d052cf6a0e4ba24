#pragma once

#include <cstdint>
#include <optional>

#include "engine/scheduler.h"
#include "engine/step.h"
#include "engine/step_cache.h"
#include "store/store.h"

namespace kiln::engine {

// How a piece of work last went on this machine. A record of the table "history-1", keyed by kind,
// subject and detail, holds the fields input bytes, milliseconds and peak bytes in decimal, then
// the name and digest of each part of its key.
struct LastRun {
  std::uint64_t input_bytes = 0;
  double seconds = 0;
  std::uint64_t memory_bytes = 0;  // 0: not measured.
  KeyParts parts;
};

std::optional<LastRun> Recall(store::Store& store, const Work& work);
void Remember(store::Store& store, const Work& work, const LastRun& run);

// From the last run if its input was of a like size, else from the work's own guess.
Demand Predict(const Work& work, const std::optional<LastRun>& last);

}  // namespace kiln::engine
