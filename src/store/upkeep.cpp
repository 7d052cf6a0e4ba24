#include "store/upkeep.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <ctime>
#include <optional>

#include "base/error.h"
#include "base/file_lock.h"
#include "base/interrupt.h"
#include "store/entry.h"
#include "store/workspace.h"

namespace kiln::store {
namespace {

struct StoredEntry {
  EntryName name;
  std::uint64_t bytes;
  std::pair<std::time_t, long> used_at;
};

std::vector<StoredEntry> ListEntries(const fs::path& root) {
  std::vector<StoredEntry> entries;
  for (const fs::path& table : ListFolder(root)) {
    for (const fs::path& shard : ListFolder(table)) {
      if (shard.filename().native().size() != 2) continue;
      ThrowIfInterrupted();
      for (const fs::path& file : ListFolder(shard)) {
        const std::optional<Digest> key = Digest::FromHex(file.filename().native());
        if (!key) continue;
        const EntryName name{table.filename(), *key};
        struct stat status {};
        if (root / name.Path() != file || lstat(file.c_str(), &status) != 0) continue;
        if (!S_ISREG(status.st_mode)) continue;
        entries.push_back(
            {name, DiskBytes(status.st_size), {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
      }
    }
  }
  return entries;
}

std::uint64_t TreeBytes(const fs::path& folder) {
  std::uint64_t bytes = 0;
  for (const fs::path& item : ListFolder(folder)) {
    struct stat status {};
    if (lstat(item.c_str(), &status) != 0) continue;
    if (S_ISDIR(status.st_mode)) bytes += TreeBytes(item);
    if (S_ISREG(status.st_mode)) bytes += DiskBytes(status.st_size);
  }
  return bytes;
}

// Leaves `target_bytes` if there is more than `limit_bytes`. The caller holds the total's lock.
Trimmed TrimLocked(const fs::path& root, std::uint64_t limit_bytes, std::uint64_t target_bytes) {
  std::vector<StoredEntry> entries = ListEntries(root);
  Trimmed result;
  const std::time_t now = std::time(nullptr);
  for (StoredEntry& entry : entries) {
    ++result.kept.entries;
    result.kept.bytes += entry.bytes;
    // Using an entry corrects its date, so one from the future has not been used since the clock
    // was set back.
    if (entry.used_at.first > now + 3600) entry.used_at = {};
  }
  if (result.kept.bytes <= limit_bytes) return result;
  std::ranges::sort(entries, {}, &StoredEntry::used_at);
  for (const StoredEntry& entry : entries) {
    if (result.kept.bytes <= target_bytes) break;
    const fs::path file = root / entry.name.Path();
    if (unlink(file.c_str()) != 0 && errno != ENOENT) continue;
    result.kept = {result.kept.entries - 1, result.kept.bytes - entry.bytes};
    result.removed = {result.removed.entries + 1, result.removed.bytes + entry.bytes};
  }
  return result;
}

std::optional<std::uint64_t> ReadTotal(const fs::path& root) {
  const std::string text = TryReadFile(root / "size-1").value_or("");
  std::uint64_t total = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), total);
  if (error != std::errc() || *end != '\n') return std::nullopt;
  return total;
}

void WriteTotal(const fs::path& root, std::uint64_t total) {
  // In place and at a fixed width: truncating would wait for the disk.
  const Fd fd(open((root / "size-1").c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd || !WriteAll(fd.get(), fmt::format("{:020}\n", total))) {
    ThrowSystemError("cannot write " + (root / "size-1").string());
  }
}

}  // namespace

Inventory TakeInventory(const fs::path& root) {
  Inventory inventory;
  for (const StoredEntry& entry : ListEntries(root)) {
    for (Amount* amount : {&inventory.total, &inventory.tables[entry.name.table]}) {
      ++amount->entries;
      amount->bytes += entry.bytes;
    }
  }
  inventory.other_bytes = std::max(TreeBytes(root), inventory.total.bytes) - inventory.total.bytes;
  return inventory;
}

Verdict VerifyEntries(const fs::path& root) {
  Verdict verdict;
  for (const StoredEntry& entry : ListEntries(root)) {
    ThrowIfInterrupted();
    const fs::path path = root / entry.name.Path();
    const std::optional<std::string> file = TryReadFile(path);
    if (!file && errno == ENOENT) continue;  // Trimmed meanwhile.
    ++verdict.checked;
    if (file && DecodeEntry(entry.name, *file)) continue;
    verdict.damaged.push_back(path);
    unlink(path.c_str());
  }
  std::ranges::sort(verdict.damaged);
  return verdict;
}

Trimmed TrimEntries(const fs::path& root, std::uint64_t limit_bytes) {
  if (access(root.c_str(), F_OK) != 0) return {};
  const FileLock lock = FileLock::Acquire(root / "size-1");
  Workspace::Sweep(root / kWorkspacesFolder);
  const Trimmed result = TrimLocked(root, limit_bytes, limit_bytes);
  WriteTotal(root, result.kept.bytes);
  return result;
}

void NoteGrowth(const fs::path& root, std::uint64_t added_bytes, std::uint64_t limit_bytes) {
  const FileLock lock = FileLock::Acquire(root / "size-1");
  const std::optional<std::uint64_t> known = ReadTotal(root);
  if (known && *known + added_bytes <= limit_bytes) return WriteTotal(root, *known + added_bytes);
  // A tenth of slack spares the next builds the same scan.
  WriteTotal(root, TrimLocked(root, limit_bytes, limit_bytes - limit_bytes / 10).kept.bytes);
}

}  // namespace kiln::store
