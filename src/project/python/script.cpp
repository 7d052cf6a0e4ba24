#include "project/python/script.h"

#include <nlohmann/json.hpp>

#include "base/embedded.h"

namespace kiln::project::python {

Command ScriptCommand(const fs::path& python, const fs::path& folder, std::string_view script,
                      const nlohmann::json& request) {
  for (const auto& [path, text] : EmbeddedFiles()) {
    if (path.starts_with("project/python/data/")) {
      WriteFile(folder / fs::path(path).filename(), text);
    }
  }
  return {.argv = {python, "-B", folder / script},
          .input = request.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)};
}

}  // namespace kiln::project::python
