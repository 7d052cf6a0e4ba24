#include "base/environment.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace kiln {

Environment CurrentEnvironment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string Lookup(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

std::optional<fs::path> FindProgram(std::string_view name, const Environment& environment) {
  const std::string search =
      environment.contains("PATH") ? Lookup(environment, "PATH") : "/usr/local/bin:/usr/bin:/bin";
  for (const std::string& folder : Contains(name, "/") ? Strings{""} : Split(search, ':')) {
    const fs::path candidate = fs::path(folder) / name;
    std::error_code error;
    if (access(candidate.c_str(), X_OK) == 0 && fs::is_regular_file(candidate, error)) {
      return fs::absolute(candidate);
    }
  }
  return std::nullopt;
}

}  // namespace kiln
