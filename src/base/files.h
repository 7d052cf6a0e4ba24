#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();
  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Unless they say otherwise, these functions throw an Error that names the path.
std::string ReadFile(const fs::path& path);
std::optional<std::string> TryReadFile(const fs::path& path);
void ReadInChunks(const fs::path& path, const std::function<void(std::string_view)>& consume);
// For files that people edit: drops a UTF-8 byte order mark and turns CRLF into LF. One that is
// larger than `limit` is refused unread, with an InputError that calls it `shown` if that is given.
std::string ReadTextFile(const fs::path& path, std::uint64_t limit = 64 << 20,
                         const std::string& shown = "");

// False, with errno set, if not all was written.
bool WriteAll(int fd, std::string_view bytes);
// Both create missing parent folders. WriteFileAtomically shows readers all of it or none.
void WriteFile(const fs::path& path, std::string_view bytes, bool executable = false);
void WriteFileAtomically(const fs::path& path, std::string_view bytes, bool executable = false);
void MakeDirectories(const fs::path& path);
// Also removes read-only folders. Never throws.
void RemoveTree(const fs::path& path) noexcept;

// The entries of a folder, sorted; none if it cannot be read.
std::vector<fs::path> ListFolder(const fs::path& folder);
// Every file and symbolic link under `root`, relative to it and sorted. Follows no link.
std::vector<fs::path> ListFiles(const fs::path& root);
// `path` seen from `base` (default: the current folder), without "." and ".." parts or a trailing
// slash. Links are not resolved.
fs::path Absolute(const fs::path& path, const fs::path& base = {});
// Whether `path` is `root` or lies under it, going by their names alone.
bool IsWithin(const fs::path& path, const fs::path& root);

// A private folder that is removed with its contents on destruction.
class TempDir {
 public:
  // Under `parent`, or else under the system's temporary folder.
  explicit TempDir(const fs::path& parent = {}, std::string_view prefix = "torchkiln-");
  TempDir(TempDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TempDir();
  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

}  // namespace kiln
