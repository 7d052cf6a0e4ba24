#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"

namespace kiln {

MappedFile::MappedFile(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!fd || fstat(fd.get(), &status) != 0) ThrowSystemError("cannot read " + path.string());
  if (!S_ISREG(status.st_mode)) throw InputError(path.string() + " is not a regular file");
  if (!Map(status.st_size, PROT_READ, MAP_PRIVATE, fd.get())) {
    ThrowSystemError("cannot read " + path.string());
  }
}

MappedFile MappedFile::Scratch(std::size_t size) {
  constexpr std::size_t kLargestInMemory = 8 << 20;
  constexpr int kWritable = PROT_READ | PROT_WRITE;
  MappedFile scratch;
  if (size <= kLargestInMemory) {
    if (!scratch.Map(size, kWritable, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1)) {
      ThrowSystemError("cannot allocate memory");
    }
    return scratch;
  }
  const fs::path folder = fs::temp_directory_path();
  std::string name = folder / "torchkiln-XXXXXX";
  const Fd fd(mkostemp(name.data(), O_CLOEXEC));
  if (fd) {
    unlink(name.c_str());
    // Reserving the blocks turns a full disk into an error here instead of a SIGBUS later.
    errno = posix_fallocate(fd.get(), 0, static_cast<off_t>(size));
  }
  if (!fd || errno != 0 || !scratch.Map(size, kWritable, MAP_SHARED, fd.get())) {
    ThrowSystemError("cannot write in " + folder.string());
  }
  return scratch;
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

bool MappedFile::Map(std::size_t size, int protection, int flags, int fd) {
  if (size == 0) return true;
  void* address = mmap(nullptr, size, protection, flags, fd, 0);
  if (address == MAP_FAILED) return false;
  data_ = static_cast<char*>(address);
  size_ = size;
  return true;
}

}  // namespace kiln
