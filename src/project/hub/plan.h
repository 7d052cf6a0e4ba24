#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "project/hub/depends.h"
#include "project/hub/units.h"

namespace kiln::project::hub {

// An ordinary compiler command. Run plainly, it gives the same code as through the engine.
struct PlannedCommand {
  Strings argv;
  fs::path cwd;
  std::vector<fs::path> inputs;  // Absolute: the source, or the objects.
  fs::path output;               // Absolute, directly in the build folder.
};

// All that is decided before anything is written.
struct Plan {
  Project project;
  Target target;
  Units units;
  std::vector<Dependency> dependencies;
  Strings missing;  // Dependencies that were not found.
  std::string ops_id;
  std::string ops_name;  // "_relu_cuda_1a2b3c4d5e"
  fs::path build_dir;
  std::map<fs::path, std::string> generated;  // By absolute path, under `build_dir`.
  std::vector<PlannedCommand> compiles;
  std::optional<PlannedCommand> link;  // Its output is the module.

  fs::path GeneratedIncludeDir() const { return build_dir / "torch-ext"; }
  fs::path OpsFile() const { return build_dir / "_ops.py"; }
  // Where the GPU sources of a ROCm build are compiled: a converted copy of the project.
  fs::path HipDir() const { return build_dir / "hip"; }
};

}  // namespace kiln::project::hub
