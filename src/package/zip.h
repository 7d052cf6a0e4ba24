#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/mapped_file.h"
#include "package/limits.h"

// Zip files, ZIP64 included, stored or deflated. Unlike a streaming library, this reaches members
// in any order from many threads, and moves one to another archive without compressing it again.
namespace kiln::package {

struct ZipEntry {
  std::string name;        // Passed SafeMemberName.
  std::uint32_t mode = 0;  // As in st_mode, always with a file type.
  bool deflated = false;
  std::uint32_t crc = 0;
  std::uint64_t size = 0;
  std::string_view stored;  // As it lies in the archive.
};

bool IsZip(std::string_view bytes);

// The members, which point into `bytes`. Throws InputError, naming `archive`, if it is cut short or
// past `limits`, or if members overlap, share a name or lead outside.
std::vector<ZipEntry> ReadZip(std::string_view bytes, const std::string& archive,
                              const ArchiveLimits& limits = {});
// Throws InputError if the size or the checksum is wrong.
MappedFile Inflate(const ZipEntry& entry, std::string_view archive);
// Up to `count` bytes from the start, unchecked.
std::string Peek(const ZipEntry& entry, std::size_t count);

// A member for WriteZip, and the bytes that it points into.
struct PackedEntry {
  ZipEntry entry;
  MappedFile storage;
};
PackedEntry Deflate(std::string name, std::uint32_t mode, std::string_view bytes);

// The same arguments give the same bytes. Readers of `path` see all of it or none.
void WriteZip(const fs::path& path, const std::vector<ZipEntry>& entries, std::int64_t unix_time);

}  // namespace kiln::package
