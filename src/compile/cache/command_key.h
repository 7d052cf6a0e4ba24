#pragma once

#include "compile/job.h"

namespace kiln::compile {

// The key of a command's manifest: its options with their paths mapped, the variables that reach
// its steps, and the content of the programs that PATH leads to. It starts no program, and leaves
// every other file to the manifest's list of reads.
Digest CommandKey(Services& services, const Request& request, const Invocation& invocation,
                  const PathMap& map);

// Of one run of the preprocessor on the job's source, apart from what the files hold.
Digest PreprocessKey(const Job& job, const fs::path& driver, const Arguments& options);

}  // namespace kiln::compile
