#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"

namespace kiln::engine {

// What a confined program may touch. It sees the machine's files read-only at their usual paths,
// but for /tmp, /var/tmp and /run, which are hidden, and the sockets of other programs. Of nested
// paths the inner one wins, so a store that may lie in a `writable` folder belongs in `readable`.
struct Confinement {
  std::vector<fs::path> writable;
  // Replaced by empty folders, except for the `readable` and `writable` paths inside them.
  std::vector<fs::path> hidden;
  std::vector<fs::path> readable;
  fs::path temporary;  // Seen as /tmp, behind any `readable` and `writable` paths there.
  bool network = false;
  bool gpus = false;  // Whether it sees their devices.

  // Files that are seen as other files, which is the only way to take one out of a shared folder.
  std::map<fs::path, fs::path> replaced;

  // Where a path that the confined program sees really is; empty if it is hidden.
  fs::path HostPath(const fs::path& inside) const;
};

// Why commands cannot be confined on this machine, or nullopt if they can. The first call tries it,
// which takes a few milliseconds.
const std::optional<std::string>& WhyNoSandbox();

// The same command, run under bubblewrap, with no sight of other processes. It ends when we do.
Command Confine(Command command, const Confinement& confinement);

}  // namespace kiln::engine
