#include "project/recipe/links.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/hash.h"
#include "shim/layout.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

void MergeFolders(const std::vector<fs::path>& folders, const fs::path& name, Links& links) {
  std::map<fs::path, std::vector<fs::path>> sources;
  for (const fs::path& folder : folders) {
    for (const fs::path& entry : ListFolder(folder)) {
      std::vector<fs::path>& same = sources[name / entry.filename()];
      const auto is_it = [&](const fs::path& other) {
        return toolchain::Resolved(other) == toolchain::Resolved(entry);
      };
      if (std::ranges::none_of(same, is_it)) same.push_back(entry);
    }
  }
  for (const auto& [link, paths] : sources) {
    std::error_code error;
    const bool shallow = std::distance(link.begin(), link.end()) < 16;  // Links can form a loop.
    if (fs::is_directory(paths[0], error) && shallow && (name.empty() || paths.size() > 1)) {
      MergeFolders(paths, link, links);
    } else {
      links.emplace(link, paths[0]);
    }
  }
  if (name != "lib" && name != "lib64") return;
  for (const fs::path& folder : folders) {
    for (const auto& [link, target] : UnversionedLibraries(folder))
      links.emplace(name / link, target);
  }
}

}  // namespace

Links MergePrefixes(const std::vector<fs::path>& prefixes) {
  Links links;
  MergeFolders(prefixes, "", links);
  return links;
}

Links UnversionedLibraries(const fs::path& folder) {
  Links links;
  for (const fs::path& entry : ListFolder(folder)) {
    const std::string name = entry.filename();
    const size_t at = name.find(".so.");
    if (at != std::string::npos && !toolchain::Present(folder / name.substr(0, at + 3))) {
      links.emplace(name.substr(0, at + 3), entry);
    }
  }
  return links;
}

void WriteLinks(const Links& links, const fs::path& folder) {
  MakeDirectories(folder);
  for (const auto& [name, target] : links) {
    MakeDirectories((folder / name).parent_path());
    fs::create_symlink(target, folder / name);
  }
}

fs::path LinkFolders::Make(const Links& links) const {
  Hasher hasher;
  for (const auto& [name, target] : links) hasher.Add(name.native()).Add(target.native());
  fs::path folder = root_ / hasher.Finish().Hex().substr(0, 16);
  if (toolchain::Present(folder)) return folder;
  const TempDir partial(root_, ".partial-");
  WriteLinks(links, partial / "links");
  std::error_code error;
  fs::rename(partial / "links", folder, error);
  if (toolchain::Present(folder)) return folder;  // Ours, or that of a build beside us.
  throw Error(fmt::format("cannot create {}: {}", folder.string(), error.message()));
}

fs::path LinkFolders::Plain(const fs::path& path) const {
  if (shim::IsPlainPath(path)) return path;
  std::string name = path.filename();
  std::ranges::replace_if(
      name, [](char c) { return !shim::IsPlainPath(std::string(1, c)); }, '_');
  return Make({{name, path}}) / name;
}

}  // namespace kiln::project::recipe
