#include "source/python_script.h"

#include <nlohmann/json.hpp>

#include "base/embedded.h"

namespace kiln::source {

fs::path WriteScript(std::string_view embedded, const fs::path& folder) {
  const fs::path script = embedded;
  for (const auto& [name, text] : EmbeddedFiles()) {
    const fs::path path = name;
    const bool neighbour = path.parent_path() == script.parent_path() && path.extension() == ".py";
    if (neighbour || path == "source/data/kiln_requirements.py") {
      WriteFile(folder / path.filename(), text);
    }
  }
  return folder / script.filename();
}

Command ScriptCommand(const fs::path& python, const fs::path& folder, std::string_view embedded,
                      const nlohmann::json& request) {
  return {.argv = {python, "-B", WriteScript(embedded, folder)},
          .input = request.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)};
}

}  // namespace kiln::source
