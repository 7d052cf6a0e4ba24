#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "compile/command/arguments.h"

// `nvcc --dryrun` prints the commands that nvcc would run. They become stages, joined by the names
// of the files that they read and write, never by their position.
namespace kiln::compile {

struct Stage {
  // In the order in which they run.
  enum Tool { kPreprocess, kCudafe, kCicc, kPtxas, kFatbinary, kHostCompile };

  Tool tool;
  Strings argv;  // With bare names for nvcc's temporary files.
  Strings inputs;
  Strings outputs;         // Those that another stage reads.
  std::string arch;        // "compute_90" or "sm_90", if it is for one.
  bool on_source = false;  // It reads the user's source.

  bool Feeds(const Stage& later) const;
};

struct NvccPlan {
  Environment env;
  std::string warnings;  // Those of nvcc itself.
  // Each comes after those it needs. The first is the preprocess from which cicc makes the host
  // stub, and the last writes the object.
  std::vector<Stage> stages;
  std::string module_id_file;  // The input that no stage writes, if any reads it.
};

// The command for a dry run. Every path in it is a placeholder, so that no name can confuse nvcc's
// quoting, and all sources with the same options share one run.
Strings DryRunCommand(const fs::path& nvcc, const Arguments& options, const std::string& language);

// Reads the output of DryRunCommand, putting the real paths back. Throws Unsupported unless every
// line is understood.
NvccPlan ParseNvccPlan(std::string_view output, const Arguments& options,
                       const std::string& source);

}  // namespace kiln::compile
