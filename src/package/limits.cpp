#include "package/limits.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace kiln::package {
namespace {

constexpr const char* kDistrustHint = "do not install it; get the file from a source you trust";

}  // namespace

ArchiveBudget::ArchiveBudget(std::string archive, std::uint64_t archive_size,
                             const ArchiveLimits& limits)
    : archive_(std::move(archive)), archive_size_(archive_size), limits_(limits) {}

void ArchiveBudget::Spend(std::uint64_t member_size) {
  if (++entries_ > limits_.entries) {
    throw InputError(fmt::format("{}: refused: it has over {} members", archive_, limits_.entries),
                     kDistrustHint);
  }
  const std::uint64_t most =
      std::min(limits_.bytes, std::max(limits_.free_bytes, archive_size_ * limits_.ratio));
  if (member_size > most - bytes_) {
    throw InputError(fmt::format("{}: refused as a decompression bomb: its {} would unpack to more "
                                 "than the limit of {}",
                                 archive_, FormatSize(archive_size_), FormatSize(most)),
                     kDistrustHint);
  }
  bytes_ += member_size;
}

std::string SafeMemberName(std::string_view name, std::string_view archive) {
  // Programs on Windows take backslashes for separators, so those may not climb either.
  const bool climbs = Contains(name, "..") && std::ranges::count(SplitAny(name, "/\\"), "..") != 0;
  if (climbs || name.starts_with('/') || name.find('\0') != std::string_view::npos) {
    throw InputError(fmt::format("{}: refused: the path '{}' leads outside the archive", archive,
                                 ReplaceAll(name, std::string(1, '\0'), "\\0")),
                     kDistrustHint);
  }
  Strings parts = SplitAny(name, "/");
  std::erase(parts, ".");
  return Join(parts, "/");
}

}  // namespace kiln::package
