#pragma once

#include <memory>

#include "engine/executor.h"
#include "engine/slurm/allocation.h"
#include "store/store.h"

namespace kiln::engine::slurm {

struct ClusterSettings {
  JobRequest request;
  double threshold_seconds = 2;  // Shorter steps stay here: sending them costs too much.
  Strings worker;                // The command that calls ServeOrder on the folder appended to it.
};

// Runs closed steps as `srun` job steps. No allocation is taken until a step needs one, so a warm
// build never queues. Throws InputError if Slurm is missing or would refuse the request.
std::shared_ptr<Executor> MakeExecutor(store::Store& store, ClusterSettings settings,
                                       const Environment& env);

}  // namespace kiln::engine::slurm
