#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "project/front_end.h"
#include "toolchain/python.h"

namespace kiln::project::python {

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

// Downloads an sdist, or asks a git server for a commit, where that is needed to know the identity.
// An exact version is downloaded once. `python` is the one that the sdist must support.
Source OpenSource(const SourceSpec& spec, const Context& context, const toolchain::Python& python);

}  // namespace kiln::project::python
