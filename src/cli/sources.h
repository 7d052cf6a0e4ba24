#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/environment.h"
#include "cli/options.h"
#include "project/matrix.h"

namespace kiln::cli {

struct BuildOutcome {
  std::vector<fs::path> outputs;
  std::vector<project::MatrixCell> cells;
  PackageOutcomes packages;
  bool failed = false;  // In some part, which has been reported.
};

// What `build` was given: one SOURCE, or several and files of requirements.
class SourceList {
 public:
  // Replaces the single SOURCE among the options of `build`.
  void AddTo(std::vector<Option>& options);
  // Resolves `flags`, as those of the whole. Throws InputError.
  void Resolve(ProjectFlags& flags);
  // Side by side: the Python packages as one environment, and each other source by itself.
  BuildOutcome Build(const project::Context& context) const;

 private:
  project::environment::EnvironmentRequest RequestOfPackages(bool install) const;

  Strings sources_;
  Strings files_;
  std::map<std::string, std::string> texts_;  // Of those that are pipes.
  bool no_dependencies_ = false;
  std::vector<ProjectFlags> others_;  // Hub kernels and recipes, each with its own settings.
};

}  // namespace kiln::cli
