#include "project/hub/name_users.h"

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"

namespace kiln::project::hub {

bool MentionsTheName(std::string_view text) { return Contains(text, "_EXTENSION_NAME"); }

std::set<fs::path> FilesThatMayUseTheName(const Project& project) {
  std::map<fs::path, std::string> others;
  std::vector<fs::path> users;
  for (const fs::path& file : project.native_files) {
    std::string text = TryReadFile(project.root / file).value_or("");
    if (MentionsTheName(text)) {
      users.push_back(file);
    } else {
      others[file] = std::move(text);
    }
  }
  for (std::size_t next = 0; next < users.size(); ++next) {
    const std::string name = users[next].filename();
    std::erase_if(others, [&](const auto& other) {
      const bool includes_it = Contains(other.second, name);
      if (includes_it) users.push_back(other.first);
      return includes_it;
    });
  }
  return {users.begin(), users.end()};
}

}  // namespace kiln::project::hub
