#include "store/digest_memo.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <functional>

#include "base/error.h"

namespace kiln::store {
namespace {

constexpr std::size_t kMaxMemoRows = 1 << 16;
constexpr std::int64_t kSecondNs = 1'000'000'000;

DigestMemo::Identity Identify(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {  // Wraps, for dates centuries away.
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * kSecondNs +
                                     time.tv_nsec);
  };
  return DigestMemo::Identity{static_cast<std::int64_t>(status.st_dev),
                              static_cast<std::int64_t>(status.st_ino), status.st_size,
                              nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

// Whether a write from now on would give the file another ctime. One far in the future comes from
// a clock that has since been set back; one slightly ahead may be a file server's present.
bool HasSettled(const DigestMemo::Identity& identity) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  const std::int64_t ctime = identity.back();
  return ctime < now.count() - 2 * kSecondNs || ctime > now.count() + 3600 * kSecondNs;
}

// Reproducible images date every file to 1970 or 1980, so two of them can agree in all that stat
// says. Such files are remembered for one run only.
bool HasRealDate(const DigestMemo::Identity& identity) {
  return identity.back() > 1'000'000'000 * kSecondNs;
}

std::optional<Digest> TryHashFile(const fs::path& path) {
  try {
    return HashFile(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::uint32_t DigestMemo::Row::Checksum() const {
  return crc32(1, reinterpret_cast<const Bytef*>(this), offsetof(Row, checksum));
}

std::vector<DigestMemo::Row> DigestMemo::Load() const {
  const std::string bytes = TryReadFile(file_).value_or("");
  std::vector<Row> rows(bytes.size() / sizeof(Row));
  if (!rows.empty()) std::memcpy(rows.data(), bytes.data(), rows.size() * sizeof(Row));
  return rows;
}

const DigestMemo::Row* DigestMemo::FindSaved(const Identity& identity) {
  std::call_once(loaded_, [&] {
    saved_ = Load();
    used_ = std::vector<std::atomic<bool>>(saved_.size());
  });
  const auto row = std::ranges::lower_bound(saved_, identity, {}, &Row::identity);
  if (row == saved_.end() || row->identity != identity || row->checksum != row->Checksum()) {
    return nullptr;
  }
  used_[row - saved_.begin()].store(true, std::memory_order_relaxed);
  return &*row;
}

std::optional<Digest> DigestMemo::Get(const std::string& path, const struct stat& status) {
  const Identity identity = Identify(status);
  if (!HasSettled(identity)) return TryHashFile(path);
  if (const Row* row = FindSaved(identity)) return row->digest;

  std::unique_lock lock(mutex_);
  if (const auto found = fresh_.find(identity); found != fresh_.end()) {
    const std::shared_future<std::optional<Digest>> theirs = found->second;
    lock.unlock();
    return theirs.get() ? theirs.get() : TryHashFile(path);
  }
  std::promise<std::optional<Digest>> ours;
  fresh_.emplace(identity, ours.get_future());
  lock.unlock();
  const std::optional<Digest> digest = TryHashFile(path);
  struct stat after {};
  const bool is_same = stat(path.c_str(), &after) == 0 && Identify(after) == identity;
  ours.set_value(is_same ? digest : std::nullopt);
  return digest;
}

std::optional<std::string> DigestMemo::Serialize() {
  const std::lock_guard lock(mutex_);
  std::vector<Row> rows;
  for (const auto& [identity, future] : fresh_) {
    const std::optional<Digest>& digest = future.get();
    if (!digest || !HasRealDate(identity)) continue;
    rows.push_back({identity, *digest});
    rows.back().checksum = rows.back().Checksum();
  }
  if (rows.empty()) return std::nullopt;
  for (std::size_t i = 0; i < saved_.size(); ++i) {
    if (used_[i]) rows.push_back(saved_[i]);
  }
  std::vector<Row> others = Load();
  std::erase_if(others, [](const Row& row) { return row.checksum != row.Checksum(); });
  std::uint32_t newest = 0;
  for (const Row& row : others) newest = std::max(newest, row.generation);
  for (Row& row : rows) row.generation = newest + 1;

  rows.insert(rows.end(), others.begin(), others.end());
  std::ranges::stable_sort(rows, {}, &Row::identity);
  const auto same_file = [](const Row& a, const Row& b) { return a.identity == b.identity; };
  rows.erase(std::unique(rows.begin(), rows.end(), same_file), rows.end());
  if (rows.size() > kMaxMemoRows) {
    std::ranges::nth_element(rows, rows.begin() + kMaxMemoRows, std::greater(), &Row::generation);
    rows.resize(kMaxMemoRows);
    std::ranges::sort(rows, {}, &Row::identity);
  }
  return std::string(reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(Row));
}

}  // namespace kiln::store
