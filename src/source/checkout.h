#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "store/store.h"

// What git knows of a folder on this machine. Build scripts ask it for versions and lists of files.
namespace kiln::source {

// A .git folder that answers as the original does, wherever it is put. It borrows the objects. The
// original may be a file, as in a linked worktree or a submodule.
struct GitFolder {
  std::map<fs::path, std::string> files;  // By name in the folder.
  std::vector<fs::path> borrowed;
  // Of the commit, refs, settings and staged files. Where the objects lie does not count, nor do
  // the times that the index holds.
  Digest digest;

  // Nothing if `dot_git` is no repository.
  static std::optional<GitFolder> Read(store::Store& store, const fs::path& dot_git);
};

// The top of the checkout that holds `folder`, or an empty path.
fs::path EnclosingCheckout(const fs::path& folder);

// Relative to `top`. A folder stands for all that is in it.
std::set<fs::path> IgnoredPaths(const fs::path& top);

// The folders that .gitmodules names and that hold nothing.
Strings EmptySubmodules(const fs::path& top);

}  // namespace kiln::source
