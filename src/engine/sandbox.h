#pragma once

#include <vector>

#include "base/process.h"

namespace kiln::engine {

// What a confined program may touch. It sees the machine's files read-only at their usual paths.
struct Confinement {
  std::vector<fs::path> writable;
  // Replaced by empty folders, except for the `readable` and `writable` paths inside them.
  std::vector<fs::path> hidden;
  std::vector<fs::path> readable;
  fs::path temporary;  // Seen as /tmp, behind any `readable` and `writable` paths there.
  bool network = false;

  // Where a path that the confined program sees really is; empty if it is hidden.
  fs::path HostPath(const fs::path& inside) const;
};

// The same command, run under bubblewrap.
Command Confine(Command command, const Confinement& confinement);

}  // namespace kiln::engine
