#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "project/context.h"
#include "project/recipe/catalog.h"
#include "toolchain/lock.h"

namespace kiln::project::recipe {

// Files that a recipe needs but states no hash for. The first download pins each in the lock file,
// and every later one must match it. They are kept as recipes-1/pinned/<SHA-256>/<name>.
class PinnedFiles {
 public:
  // With `may_fetch` off, as for a plan, only what is in the store counts.
  PinnedFiles(const Context& context, bool may_fetch);

  // The unpacked sdist of a project in the package index; "" is the newest. Throws Error, or
  // NotFetched.
  fs::path Sdist(const std::string& project, const std::string& version, const fs::path& python);

  // The file at `relative` from the recipe's folder in nixpkgs, if it can be had. Throws Error only
  // for one that does not match its pin.
  std::optional<fs::path> Sibling(const RecipeFacts& facts, const fs::path& relative);
  // Why the download of a sibling failed, by that path.
  const std::map<fs::path, std::string>& failures() const { return failures_; }

 private:
  // Writes a file into the folder and returns its path. `name` is the pinned one's, or "".
  using Download = std::function<fs::path(const fs::path& folder, const std::string& name)>;

  fs::path Get(const std::string& request, const Download& download);

  const Context& context_;
  bool offline_;
  std::optional<toolchain::LockFile> lock_;  // Read when it is first needed.
  std::map<fs::path, std::string> failures_;
};

}  // namespace kiln::project::recipe
