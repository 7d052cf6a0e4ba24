#pragma once

#include <map>
#include <vector>

#include "base/files.h"

// Folders of symbolic links, which give things on this machine the shape that recipes expect.
namespace kiln::project::recipe {

using Links = std::map<fs::path, fs::path>;  // Each link's name, and where it leads.

// The links that merge `prefixes`; of two files the first wins. The folders at the top, and any
// that several prefixes have, are real ones. A library without an unversioned name gets one.
Links MergePrefixes(const std::vector<fs::path>& prefixes);

// "libnccl.so" for a "libnccl.so.2" in `folder` that has none, as in NVIDIA's wheels.
Links UnversionedLibraries(const fs::path& folder);

void WriteLinks(const Links& links, const fs::path& folder);

// Makes folders that are named after their links, and so never change.
class LinkFolders {
 public:
  explicit LinkFolders(fs::path root) : root_(std::move(root)) {}

  fs::path Make(const Links& links) const;
  // `path`, or a link to it if it has a space or another character that scripts would split it at.
  fs::path Plain(const fs::path& path) const;
  const fs::path& root() const { return root_; }

 private:
  fs::path root_;
};

}  // namespace kiln::project::recipe
