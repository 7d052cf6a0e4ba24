#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"

namespace kiln::source {

// A unified diff, as `git diff` or `diff -u` writes it.
struct Patch {
  std::string name;
  std::string bytes;

  static Patch Read(const fs::path& file) { return {file, ReadFile(file)}; }
  // Throws InputError, with the hunks that failed, if it does not fit; nothing is changed then.
  void Apply(const fs::path& tree, const Environment& env) const;
};

}  // namespace kiln::source
