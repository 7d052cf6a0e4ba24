#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"

namespace kiln::store {

struct FileFacts {
  bool exists = false;
  bool is_folder = false;
  std::optional<Digest> digest;  // Of a regular file that can be read.

  bool operator==(const FileFacts&) const = default;
};

// $TORCHKILN_CACHE, else torchkiln/ under $XDG_CACHE_HOME or ~/.cache.
fs::path DefaultRoot(const Environment& env);

// A kind of record: a folder name, with the version of the format in it, such as "manifest-1".
struct Table {
  std::string_view name;
  bool shared = false;  // Whether its records hold on other machines, and so go to a remote cache.
};

class Backend;

struct StoreOptions {
  // Past this, the entries that have gone unused for longest are removed.
  std::uint64_t size_limit_bytes = std::uint64_t{20} << 30;
  // A cache shared with other machines. It is asked for what is not here, and given what is new.
  std::shared_ptr<Backend> remote;
  bool remote_read_only = false;
};

// The limit that $TORCHKILN_CACHE_SIZE sets, else the default. Throws InputError.
std::uint64_t SizeLimit(const Environment& env);

// The cache on disk. Safe for many threads and processes. Reads are verified and damage is a miss;
// a store that cannot be written costs one warning, never the build.
class Store {
 public:
  explicit Store(const fs::path& root, const StoreOptions& options = {});
  ~Store();  // Gives uploads a bounded time to finish.
  const fs::path& root() const;

  // Blobs are addressed by their content.
  Digest PutBlob(std::string_view bytes);
  void PutBlob(const Digest& digest, std::string_view bytes);  // For a digest that is at hand.
  std::optional<std::string> GetBlob(const Digest& digest);
  // For blobs that no shared record names. These never touch a remote cache.
  Digest PutPrivateBlob(std::string_view bytes);
  std::optional<std::string> GetPrivateBlob(const Digest& digest);

  // Records are addressed by a key, and the last write wins. Put the blobs that one names first.
  void PutRecord(const Table& table, const Digest& key, std::string_view bytes);
  std::optional<std::string> GetRecord(const Table& table, const Digest& key);

  // The digest of a regular file, following links; nullopt if there is none to read. Remembered
  // across runs by inode, size and times, so a known file costs one stat.
  std::optional<Digest> FileDigest(const fs::path& path);
  FileFacts LookAt(const std::string& path);  // That and more, from the same stat.

  // A working folder: in the store, unless that is full or read-only. What a killed run leaves is
  // swept by a later one.
  TempDir MakeScratch();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::store
