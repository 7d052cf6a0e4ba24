#include "project/hub/scaffold.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/error.h"
#include "project/hub/manifest.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {

fs::path Scaffold(const fs::path& folder) {
  fs::path root = Absolute(folder);
  const std::string name = ToLower(ReplaceAll(root.filename().native(), "_", "-"));
  if (folder.empty() || !IsKernelName(name)) {
    throw InputError(fmt::format("'{}' cannot name a kernel", folder.string()),
                     "use two or more of a-z, 0-9 and '-', starting with a letter");
  }
  std::error_code error;
  const auto is_visible = [](const fs::path& entry) { return entry.filename().native()[0] != '.'; };
  if (toolchain::Present(root) &&
      (!fs::is_directory(root, error) || std::ranges::any_of(ListFolder(root), is_visible))) {
    throw InputError(fmt::format("{} already exists", root.string()),
                     "choose a new name, or an empty folder");
  }
  const auto fill = [&](std::string_view text) {
    return ReplaceAll(ReplaceAll(text, "@NAME@", name), "@MODULE@", ReplaceAll(name, "-", "_"));
  };
  constexpr std::string_view kTemplates = "project/hub/data/new/";
  for (const auto& [path, text] : EmbeddedFiles()) {
    if (!path.starts_with(kTemplates)) continue;
    const fs::path file = root / fill(path.substr(kTemplates.size()));
    const fs::path written = file.parent_path() / file.stem();  // Without the template's ".in".
    if (!toolchain::Present(written)) WriteFile(written, fill(text));
  }
  return root;
}

}  // namespace kiln::project::hub
