#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/process.h"

namespace kiln::project::python {

// Writes this front end's Python scripts into `folder`, and returns the command that runs one of
// them with `request` on its standard input.
Command ScriptCommand(const fs::path& python, const fs::path& folder, std::string_view script,
                      const nlohmann::json& request);

}  // namespace kiln::project::python
