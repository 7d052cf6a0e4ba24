#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash.h"

// An entry is one file, the same in the store and in a remote cache:
//
//   blob-1/<hex[0:2]>/<hex>   One zstd frame. <hex> is the SHA-256 of what it holds.
//   <table>/<hex[0:2]>/<hex>  32 bytes of seal, then one zstd frame. <hex> is the record's key. The
//                             seal is the Hasher digest of the fields "record-1", table, key and
//                             frame, so a sound record under another name does not pass.
namespace kiln::store {

inline constexpr std::string_view kBlobTable = "blob-1";
// Larger content is not stored, and a frame that claims more is damaged.
inline constexpr std::uint64_t kMaxEntryBytes = std::uint64_t{4} << 30;

struct EntryName {
  std::string table;
  Digest key;

  bool is_blob() const { return table == kBlobTable; }
  std::string Path() const;  // Relative to the root.
};

std::string EncodeEntry(const EntryName& name, std::string_view content);
// nullopt unless `file` is whole and belongs under `name`.
std::optional<std::string> DecodeEntry(const EntryName& name, std::string_view file);

}  // namespace kiln::store
