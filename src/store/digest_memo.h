#pragma once

#include <sys/stat.h>

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hash.h"

namespace kiln::store {

// Remembers the digests of files by what stat says of them. Any write changes a file's ctime,
// unless it falls in the same tick of the clock as the last one; so a file that changed in the last
// two seconds is hashed every time.
//
// The file, version 1, is an array of Row in the machine's byte order, sorted by identity. Each row
// has its own checksum, tested when it is used: loading parses nothing and damage loses only rows.
class DigestMemo {
 public:
  explicit DigestMemo(fs::path file) : file_(std::move(file)) {}

  // Of a regular file, for which stat has just given `status`.
  std::optional<Digest> Get(const std::string& path, const struct stat& status);
  // What the file should now hold, merged with what others have saved; nullopt if nothing is new.
  std::optional<std::string> Serialize();

  // Device, inode, size, and mtime and ctime in nanoseconds.
  using Identity = std::array<std::int64_t, 5>;

 private:
  struct Row {
    Identity identity;
    Digest digest;
    std::uint32_t checksum;    // CRC-32 of the fields above.
    std::uint32_t generation;  // Of the last save by a run that used it. The oldest go first.

    std::uint32_t Checksum() const;
  };
  static_assert(sizeof(Row) == 80);

  std::vector<Row> Load() const;
  const Row* FindSaved(const Identity& identity);

  fs::path file_;
  std::once_flag loaded_;
  std::vector<Row> saved_;  // Constant once loaded, so it is read without a lock.
  std::vector<std::atomic<bool>> used_;
  std::mutex mutex_;
  // An empty value means that the file changed while it was read.
  std::map<Identity, std::shared_future<std::optional<Digest>>> fresh_;
};

}  // namespace kiln::store
