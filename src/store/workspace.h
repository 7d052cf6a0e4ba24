#pragma once

#include "base/file_lock.h"
#include "base/files.h"

namespace kiln::store {

// The folder <parent>/<id> of one running program, claimed by a lock on <parent>/<id>.lock.
class Workspace {
 public:
  // Also sweeps `parent`. Throws Error if it cannot be written.
  explicit Workspace(const fs::path& parent);
  Workspace(const Workspace&) = delete;
  ~Workspace();
  const fs::path& path() const { return path_; }

  // Removes the folders whose programs are gone.
  static void Sweep(const fs::path& parent);

 private:
  fs::path path_;
  FileLock lock_;
};

}  // namespace kiln::store
