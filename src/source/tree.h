#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "source/checkout.h"
#include "store/store.h"

namespace kiln::source {

struct TreeFilter {
  std::vector<fs::path> excluded;
  // Of more to leave out. One with a slash is matched from `project`, any other against each name.
  Strings patterns;
  fs::path project;            // Where the build files are, relative to the root.
  std::set<fs::path> ignored;  // By git, relative to the root.
  bool with_git = true;
};

// The files of a source folder that a build gets a copy of.
//
// Left out: caches, virtual environments, what earlier builds left in build/ and dist/, and what
// the filter names. A link that leads outside becomes what it leads to.
//
// What git ignores may be a data set or a folder of logs, but also a generated header that the
// build needs. So code is copied, and data is linked: the build can read it, but it is neither
// copied nor part of the digest.
class SourceTree {
 public:
  struct Link {
    fs::path name;  // In the copy.
    fs::path target;
  };

  // Throws InputError for a folder that cannot be read.
  SourceTree(store::Store& store, const fs::path& root, TreeFilter filter = {});

  // Of names, contents, executable bits and git's state; the same wherever the folder is.
  Digest ContentDigest() const;
  // The copy is writable and keeps modification times. Returns the digest of what was copied, which
  // differs from an earlier one if a file has been edited since.
  Digest CopyTo(const fs::path& destination) const;

  std::vector<fs::path> GitObjects() const;  // The folders of them that the copy borrows.
  std::vector<Link> LinkedData() const;
  // Whether what lies outside `project` was too much to list, which leaves the tree incomplete.
  bool too_large() const;

 private:
  struct Entry {
    enum Kind { kFile, kFolder, kLink, kData };
    Kind kind;
    fs::path name;    // Relative to the root.
    fs::path origin;  // Where the content is; for a link, its text in the copy.
    bool executable = false;
  };

  void AddFolder(const fs::path& folder, const fs::path& name, std::vector<fs::path>& above);
  void Add(const fs::path& path, const fs::path& name, std::vector<fs::path>& above);
  bool IsExcluded(const fs::path& name) const;
  bool IsInProject(const fs::path& name) const;
  Digest DigestWith(const std::function<Digest(const Entry&)>& digest_of_file) const;

  store::Store& store_;
  fs::path root_;
  TreeFilter filter_;
  std::vector<Entry> entries_;
  std::map<fs::path, GitFolder> git_folders_;  // By name.
  std::uint64_t outside_files_ = 0;
  std::uint64_t outside_bytes_ = 0;
};

}  // namespace kiln::source
