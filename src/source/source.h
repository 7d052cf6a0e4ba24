#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "source/index.h"
#include "store/store.h"

namespace kiln::source {

// SOURCE as typed, taken apart. Nothing is read or fetched.
struct SourceSpec {
  enum Kind { kFolder, kArchive, kGit, kUrl, kRequirement };
  Kind kind;
  std::string location;
  fs::path subdirectory;  // From "#subdirectory=DIR": where the project lies in it.

  static SourceSpec Parse(const std::string& typed);  // Throws InputError.
  std::string_view KindName() const;
  std::string Shown() const;  // Without any password.
};

// A source whose identity is known, but which is unpacked only if it has to be built.
struct Source {
  Digest digest;
  // Makes a copy in a folder that does not exist yet, and returns the top of the copy.
  std::function<fs::path(const fs::path&)> copy_to;
  std::vector<fs::path> borrowed;  // Folders outside the copy that it refers to.
};

struct SourceOptions {
  store::Store& store;
  IndexAccess access;
  std::vector<fs::path> excluded;  // Folders that are no part of a source, such as the output.
};

// Downloads an sdist, or asks a git server for a commit, where that is needed to know the identity.
// An exact version is downloaded once.
Source OpenSource(const SourceSpec& spec, const SourceOptions& options);

}  // namespace kiln::source
