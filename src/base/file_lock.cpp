#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/interrupt.h"

namespace kiln {

std::optional<FileLock> FileLock::TryAcquire(const fs::path& path) {
  MakeDirectories(path.parent_path());
  for (;;) {
    Fd fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!fd) ThrowSystemError("cannot create " + path.string());
    if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) return std::nullopt;
      ThrowSystemError("cannot lock " + path.string());
    }
    // The last holder may have deleted the file between our open and our lock.
    struct stat held {};
    struct stat named {};
    if (fstat(fd.get(), &held) != 0) ThrowSystemError("cannot lock " + path.string());
    if (stat(path.c_str(), &named) == 0 && named.st_ino == held.st_ino) {
      return FileLock(std::move(fd));
    }
  }
}

FileLock FileLock::Acquire(const fs::path& path) {
  for (int pause_ms = 1;; pause_ms = std::min(2 * pause_ms, 50)) {
    if (std::optional<FileLock> lock = TryAcquire(path)) return std::move(*lock);
    ThrowIfInterrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
  }
}

}  // namespace kiln
