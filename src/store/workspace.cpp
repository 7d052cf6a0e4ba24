#include "store/workspace.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/error.h"

namespace kiln::store {
namespace {

fs::path LockOf(const fs::path& folder) { return folder.string() + ".lock"; }

// The lock goes last, so that a kill halfway leaves something for the next sweep to find.
void RemoveWorkspace(const fs::path& folder) {
  RemoveTree(folder);
  unlink(LockOf(folder).c_str());
}

std::string NewWorkspaceId() {
  std::random_device random;
  return fmt::format("{:08x}{:04x}", random(), random() & 0xffff);
}

}  // namespace

Workspace::Workspace(const fs::path& parent)
    : path_(parent / NewWorkspaceId()), lock_(FileLock::Acquire(LockOf(path_))) {
  if (mkdir(path_.c_str(), 0777) != 0) ThrowSystemError("cannot write in " + parent.string());
  Sweep(parent);
}

Workspace::~Workspace() { RemoveWorkspace(path_); }

void Workspace::Sweep(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator at(parent, error), end; !error && at != end; at.increment(error)) {
    if (at->path().extension() != ".lock") continue;
    try {
      if (const auto lock = FileLock::TryAcquire(at->path())) {
        RemoveWorkspace(parent / at->path().stem());
      }
    } catch (const Error&) {
      continue;  // Another user's.
    }
  }
}

}  // namespace kiln::store
