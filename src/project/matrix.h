#pragma once

#include <functional>
#include <string>
#include <vector>

#include "project/front_end.h"

// Builds for several environments at once, or for one whose toolchain is installed on demand.
namespace kiln::project {

bool IsMatrix(const BuildOptions& options, SourceKind kind);

struct MatrixCell {
  enum class Status { kBuilt, kSkipped, kFailed };

  std::string label;  // "torch211-cu130"
  Status status = Status::kSkipped;
  std::string reason;  // Unless it was built.
  std::string python;  // The interpreter that it was built for.
  std::vector<fs::path> outputs;
};

using CellBuild = std::function<std::vector<fs::path>(const Context&)>;

// A cell that fails is reported and leaves the others alone. With only one cell, its error is
// thrown. Throws InputError if no cell can be built.
std::vector<MatrixCell> BuildMatrix(const Context& context, const CellBuild& build);

// The plan of each cell whose toolchain is installed, and what the others wait for.
std::string PlanMatrix(const Context& context, nlohmann::json& json);

}  // namespace kiln::project
