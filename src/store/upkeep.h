#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"

// Looking after a store as a whole. All of it is safe while builds use the store, and touches
// nothing but entries and abandoned working folders.
namespace kiln::store {

inline constexpr std::string_view kWorkspacesFolder = "tmp";

struct Amount {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};

// What a file of this size is taken to occupy: whole blocks of 4 KiB.
inline std::uint64_t DiskBytes(std::uint64_t size) { return (size + 4095) / 4096 * 4096; }

struct Inventory {
  Amount total;
  std::map<std::string, Amount> tables;
  std::uint64_t other_bytes = 0;  // Files that are no entries, such as toolchains and work folders.
};
Inventory TakeInventory(const fs::path& root);

struct Verdict {
  std::uint64_t checked = 0;
  std::vector<fs::path> damaged;  // Removed, where the store can be written.
};
Verdict VerifyEntries(const fs::path& root);

struct Trimmed {
  Amount removed;
  Amount kept;
};
// Removes the entries that have gone unused for longest, until at most `limit_bytes` are left.
Trimmed TrimEntries(const fs::path& root, std::uint64_t limit_bytes);

// Adds to the store's running total, and trims it if that passes the limit. The total is only a
// hint of when to look, kept in decimal in the file "size-1"; without it the store is measured.
void NoteGrowth(const fs::path& root, std::uint64_t added_bytes, std::uint64_t limit_bytes);

}  // namespace kiln::store
