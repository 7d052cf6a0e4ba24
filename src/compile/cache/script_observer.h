#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/cache/read_recorder.h"
#include "engine/observer.h"

namespace kiln::compile {

// Finds what a build script's result depends on besides its own tree: all that it, and the programs
// that it runs without our shims, read, list or look for elsewhere.
class ScriptObserver {
 public:
  // Adds to the variables and the sandbox with which `program` is about to run in `cwd`. Compiler
  // calls that run as they are, with those, are observed too.
  ScriptObserver(store::Store& store, const fs::path& program, const fs::path& cwd,
                 Environment& env, std::optional<engine::Confinement>& confinement);

  // Once it has ended: a receipt for Compiler::StillHolds, or nothing if the result must not be
  // reused. It leaves out the store, and the folders that the caller's own key vouches for.
  std::optional<std::string> Finish(std::vector<fs::path> vouched);

 private:
  store::Store& store_;
  const TempDir scratch_;
  engine::Observer observer_;
  const Request request_;
  const PathMap no_roots_;
  const FileView files_;
  ReadRecorder recorder_;
};

}  // namespace kiln::compile
