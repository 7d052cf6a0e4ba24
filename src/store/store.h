#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"

namespace kiln::store {

// $TORCHKILN_CACHE, else torchkiln/ under $XDG_CACHE_HOME or ~/.cache.
fs::path DefaultRoot(const Environment& env);

// A kind of record: a folder name, with the version of the format in it, such as "manifest-1".
struct Table {
  std::string_view name;
  bool shared = false;  // Whether its records hold on other machines, and so go to a remote cache.
};

// The cache on disk. Safe for many threads and processes. Reads are verified and damage is a miss;
// a store that cannot be written costs one warning, never the build.
class Store {
 public:
  explicit Store(fs::path root);
  ~Store();
  const fs::path& root() const;

  // Blobs are addressed by their content.
  Digest PutBlob(std::string_view bytes);
  std::optional<std::string> GetBlob(const Digest& digest);

  // Records are addressed by a key, and the last write wins. Put the blobs that one names first.
  void PutRecord(const Table& table, const Digest& key, std::string_view bytes);
  std::optional<std::string> GetRecord(const Table& table, const Digest& key);

  // The digest of a regular file, following links; nullopt if there is none to read. Remembered
  // across runs by inode, size and times, so a known file costs one stat.
  std::optional<Digest> FileDigest(const fs::path& path);

  // A working folder. What a killed run leaves is swept by a later one.
  TempDir MakeScratch();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::store
