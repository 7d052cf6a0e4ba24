#pragma once

#include "compile/job.h"

namespace kiln::compile {

// The key of a command's manifest: its options with their paths mapped, the variables that reach
// its steps, and the content of the programs that PATH leads to. It starts no program, and leaves
// every other file to the manifest's list of reads.
Digest CommandKey(Services& services, const Request& request, const Invocation& invocation,
                  const PathMap& map);

}  // namespace kiln::compile
