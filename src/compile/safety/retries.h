#pragma once

#include <functional>
#include <set>
#include <string>

#include "compile/text/preprocess.h"

namespace kiln::compile {

// Makes the nodes that compile a source's host text for CompareHostCode.
using HostCheck = std::function<Task<engine::StepResult>()>;

// One source taken through all its stages, pruned or not.
struct Attempt {
  int status = 0;
  std::string diagnostics;
  engine::Content object;
  engine::Files code_objects;  // Those in an object of HIP, by target.
  std::string failed_stage;
  bool pruned = false;
  std::set<std::string> dropped_bodies;
  std::string missing_kernel;  // Says which, if the host half refers to one that the GPU lacks.
  HostCheck host_check;
  // If host bodies went around cudafe++ (prune/host_bodies.h): the same attempt without that.
  std::function<Task<Attempt>()> through_cudafe;
  HostCheck whole_host_check;  // For a source without GPU code, whose check needs no other attempt.
};

using MakeAttempt = std::function<Task<Attempt>(Pruning)>;

// Nothing under --no-prune, and under options that put unused declarations into the object or keep
// the guards from reading it.
Pruning PruningFor(const Job& job, const Arguments& options);

// The nodes that turn the first attempt into a result. If it was pruned and then failed a stage or
// a guard, the source is pruned more cautiously, and failing that not at all. Under --verify it is
// also built unpruned in any case, and the two are compared.
Task<Result> RetryUntilSafe(Job& job, const Task<Attempt>& first, const MakeAttempt& attempt);

}  // namespace kiln::compile
