#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <utility>

namespace kiln {

// Bytes that the kernel pages in and out, so that a huge file costs no heap. They keep their
// address when the object is moved.
class MappedFile {
 public:
  MappedFile() = default;
  // A regular file, read-only. Throws an Error that names the path.
  explicit MappedFile(const std::filesystem::path& path);
  // Writable space: memory when small, else a nameless file in the system's temporary folder.
  static MappedFile Scratch(std::size_t size);

  MappedFile(MappedFile&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  MappedFile& operator=(MappedFile other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~MappedFile();

  std::string_view bytes() const { return {data_, size_}; }
  char* data() { return data_; }  // Only scratch space may be written.

 private:
  bool Map(std::size_t size, int protection, int flags, int fd);

  char* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace kiln
