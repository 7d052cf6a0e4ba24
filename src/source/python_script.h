#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/process.h"

namespace kiln::source {

// Writes an embedded Python script into `folder`, with its neighbours and kiln_requirements.py,
// which it may import. Returns its path there.
fs::path WriteScript(std::string_view embedded, const fs::path& folder);

// Also returns the command that runs it with `request` on its standard input.
Command ScriptCommand(const fs::path& python, const fs::path& folder, std::string_view embedded,
                      const nlohmann::json& request);

}  // namespace kiln::source
