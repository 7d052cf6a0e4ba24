#pragma once

#include "base/process.h"
#include "project/context.h"

namespace kiln::project::python {

struct CommandResult {
  ProcessResult process;
  engine::Totals elsewhere;  // The steps of the calls that were served in processes of their own.
};

// Runs any command, unconfined and in our place, with its compiles going through the engine. It
// needs no Python, Torch or CUDA, and uses each that it finds. `flags` are the options that make an
// engine like ours.
CommandResult RunWithShims(const Context& context, const Strings& argv, Strings flags);

}  // namespace kiln::project::python
