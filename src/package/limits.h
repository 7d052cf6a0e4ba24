#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What every archive is held to before anything is written.
namespace kiln::package {

struct ArchiveLimits {
  std::uint64_t entries = 1'000'000;
  std::uint64_t bytes = std::uint64_t{64} << 30;
  // Beyond `free_bytes`, an archive may unpack to at most `ratio` times its own size.
  std::uint64_t free_bytes = 256 << 20;
  std::uint64_t ratio = 200;
};

// Adds up an archive's members. Throws InputError as soon as they pass a limit.
class ArchiveBudget {
 public:
  ArchiveBudget(std::string archive, std::uint64_t archive_size, const ArchiveLimits& limits);
  void Spend(std::uint64_t member_size);

 private:
  std::string archive_;
  std::uint64_t archive_size_;
  ArchiveLimits limits_;
  std::uint64_t entries_ = 0;
  std::uint64_t bytes_ = 0;
};

// A member's name without "." parts and extra slashes; "" for the archive's root. Throws InputError
// if it is absolute or has a ".." part.
std::string SafeMemberName(std::string_view name, std::string_view archive);

}  // namespace kiln::package
