#pragma once

#include <string>

#include "base/file_lock.h"
#include "project/recipe/recipe_build.h"
#include "project/script.h"
#include "source/tree.h"

namespace kiln::project::recipe {

// Of a folder that serves as `src`, as it was when first asked for.
Digest DigestOfSourceFolder(const RecipeBuild& build, const fs::path& folder);

// One run of a derivation's phases, in the sandbox, with its compiles going through the engine.
//
// The folder that it works in is the same for every run into the same outputs, and starts empty.
// So what a build system writes about its own place is the same too, and a second run's compiles
// find their results in the cache.
class PhaseRun {
 public:
  // `outputs` exists, and is the folder for `out` and the rest.
  PhaseRun(const RecipeBuild& build, const Node& node, fs::path outputs);
  ~PhaseRun();
  PhaseRun(const PhaseRun&) = delete;
  PhaseRun& operator=(const PhaseRun&) = delete;

  // Throws Error, with the end of the output, if a phase fails or an output is not made.
  Product Run(bool wants_wheel, bool wants_gpus);

  fs::path Source() const;  // Where the phases unpacked it; empty if they had none.

 private:
  fs::path Wheel() const;  // Empty if it made none.
  fs::path UnpackSource();
  void WriteScripts(const Environment& own) const;
  ScriptSetup SetUpScripts(const fs::path& source, bool wants_gpus) const;

  const RecipeBuild& build_;
  const Node& node_;
  fs::path outputs_;
  fs::path folder_;
  FileLock lock_;
  fs::path work_;      // The scripts' to write in.
  fs::path own_;       // Ours, which they may read.
  fs::path original_;  // The folder that was copied as the source, if one was.
  bool source_changed_ = false;
};

}  // namespace kiln::project::recipe
