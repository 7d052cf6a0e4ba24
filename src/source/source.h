#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "source/index.h"
#include "source/spec.h"
#include "source/tree.h"
#include "store/store.h"

namespace kiln::source {

struct SourceCopy {
  fs::path top;
  Digest digest;  // As Source::digest, unless the source has changed since that was taken.
};

// A source whose identity is known, but which is unpacked only if it has to be built.
struct Source {
  Digest digest;
  // Makes a copy in a folder that does not exist yet.
  std::function<SourceCopy(const fs::path&)> copy_to;
  fs::path subdirectory;  // Where the project lies in the copy.
  std::string pinned;     // Of a git URL: the SOURCE that names its commit.

  // Of a folder.
  fs::path original;  // What the top of the copy stands for.
  std::vector<fs::path> git_objects;
  std::vector<SourceTree::Link> linked_data;
};

struct SourceOptions {
  store::Store& store;
  IndexAccess access;
  std::vector<fs::path> excluded;  // Folders that are no part of a source, such as the output.
  Strings exclude_patterns;        // See TreeFilter.
};

// Downloads an sdist, or asks a git server for its refs, where that is needed to know the identity.
// An exact version is downloaded once. A folder inside a git checkout comes with the rest of that.
Source OpenSource(const SourceSpec& spec, const SourceOptions& options);

}  // namespace kiln::source
