#pragma once

#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "store/store.h"

namespace kiln::source {

// The files of a source folder that a build gets a copy of.
//
// Left out: caches, virtual environments, what earlier builds left in build/ and dist/, and
// `excluded`. A link that leads outside becomes what it leads to. A git repository is copied
// without its objects, which the copy borrows.
class SourceTree {
 public:
  // Throws InputError for a folder that cannot be read.
  explicit SourceTree(const fs::path& root, std::vector<fs::path> excluded = {});

  // Of names, contents and executable bits; the same wherever the folder is.
  Digest ContentDigest(store::Store& store) const;
  // The copy is writable and keeps modification times.
  void CopyTo(const fs::path& destination) const;
  // The folders outside the copy that it refers to, for a sandbox to show.
  std::vector<fs::path> Borrowed() const;

 private:
  struct Entry {
    enum Kind { kFile, kFolder, kLink, kGitObjects };
    Kind kind;
    fs::path name;    // Relative to the root.
    fs::path origin;  // Where the content is; for a link, its text in the copy.
    bool executable = false;
  };

  void AddFolder(const fs::path& folder, const fs::path& name, std::vector<fs::path>& above);
  void Add(const fs::path& path, const fs::path& name, std::vector<fs::path>& above);

  fs::path root_;
  std::vector<fs::path> excluded_;
  std::vector<Entry> entries_;
};

}  // namespace kiln::source
