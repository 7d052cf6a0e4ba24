#pragma once

#include <optional>

#include "base/files.h"

namespace kiln {

// An exclusive lock that the kernel holds, so a killed process leaves none. It excludes other
// threads as well as other processes. The holder may delete the file.
class FileLock {
 public:
  // Waits for the lock. Throws Interrupted on Ctrl-C, and Error if the file cannot be made.
  static FileLock Acquire(const fs::path& path);
  // The same, but gives nullopt if another holds it.
  static std::optional<FileLock> TryAcquire(const fs::path& path);

 private:
  explicit FileLock(Fd fd) : fd_(std::move(fd)) {}
  Fd fd_;
};

}  // namespace kiln
