#include <fcntl.h>
#include <libdeflate.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <memory>

#include "base/error.h"
#include "package/zip.h"

namespace kiln::package {
namespace {

// Little-endian fields, one after another.
class ZipRecord {
 public:
  ZipRecord& Number(std::uint64_t value, int size) {
    for (int at = 0; at < size; ++at) bytes_ += static_cast<char>(value >> (8 * at));
    return *this;
  }
  // All ones stands for "see the ZIP64 record".
  ZipRecord& Capped(std::uint64_t value, int size) {
    return Number(std::min(value, (std::uint64_t{1} << (8 * size)) - 1), size);
  }
  ZipRecord& Text(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

std::uint32_t DosTime(std::int64_t unix_time) {
  constexpr std::int64_t kYear1980 = 315532800, kYear2107 = 4323283200;
  const std::time_t clamped = std::clamp(unix_time, kYear1980, kYear2107);
  std::tm time{};
  gmtime_r(&clamped, &time);
  return static_cast<std::uint32_t>(time.tm_year - 80) << 25 | (time.tm_mon + 1) << 21 |
         time.tm_mday << 16 | time.tm_hour << 11 | time.tm_min << 5 | time.tm_sec / 2;
}

// Appends the member's entry to `directory`, and returns the header that goes before its data.
std::string DescribeEntry(const ZipEntry& entry, std::uint64_t offset, std::uint32_t time,
                          ZipRecord& directory) {
  constexpr int kUtf8Names = 0x800, kMadeOnUnix = 0x300;
  const bool large = std::max({entry.size, entry.stored.size(), offset}) >= UINT32_MAX;
  const int version = large ? 45 : 20;
  ZipRecord shared, sizes;
  shared.Number(version, 2).Number(kUtf8Names, 2).Number(entry.deflated ? 8 : 0, 2);
  shared.Number(time, 4).Number(entry.crc, 4).Number(large ? UINT32_MAX : entry.stored.size(), 4);
  shared.Number(large ? UINT32_MAX : entry.size, 4).Number(entry.name.size(), 2);
  sizes.Number(entry.size, 8).Number(entry.stored.size(), 8);

  directory.Text("PK\1\2").Number(kMadeOnUnix | version, 2).Text(shared.bytes());
  directory.Number(large ? 28 : 0, 2).Number(0, 6).Number(entry.mode << 16, 4);
  directory.Number(large ? UINT32_MAX : offset, 4).Text(entry.name);
  if (large) directory.Number(1, 2).Number(24, 2).Text(sizes.bytes()).Number(offset, 8);

  ZipRecord local;
  local.Text("PK\3\4").Text(shared.bytes()).Number(large ? 20 : 0, 2).Text(entry.name);
  if (large) local.Number(1, 2).Number(16, 2).Text(sizes.bytes());
  return local.bytes();
}

void EndDirectory(ZipRecord& directory, std::uint64_t count, std::uint64_t offset) {
  const std::uint64_t size = directory.bytes().size();
  if (count >= UINT16_MAX || std::max(offset, size) >= UINT32_MAX) {
    directory.Text("PK\6\6").Number(44, 8).Number(45, 2).Number(45, 2).Number(0, 8);
    directory.Number(count, 8).Number(count, 8).Number(size, 8).Number(offset, 8);
    directory.Text("PK\6\7").Number(0, 4).Number(offset + size, 8).Number(1, 4);
  }
  directory.Text("PK\5\6").Number(0, 4).Capped(count, 2).Capped(count, 2);
  directory.Capped(size, 4).Capped(offset, 4).Number(0, 2);
}

}  // namespace

PackedEntry Deflate(std::string name, std::uint32_t mode, std::string_view bytes) {
  constexpr int kLevel = 5;
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> state(
      libdeflate_alloc_compressor(kLevel), libdeflate_free_compressor);
  if (!state) throw std::bad_alloc();
  const std::size_t bound = libdeflate_deflate_compress_bound(state.get(), bytes.size());
  PackedEntry packed{.entry = {.name = std::move(name),
                               .mode = mode,
                               .deflated = true,
                               .crc = libdeflate_crc32(0, bytes.data(), bytes.size()),
                               .size = bytes.size()},
                     .storage = MappedFile::Scratch(bound)};
  packed.entry.stored = packed.storage.bytes().substr(
      0, libdeflate_deflate_compress(state.get(), bytes.empty() ? "" : bytes.data(), bytes.size(),
                                     packed.storage.data(), bound));
  return packed;
}

void WriteZip(const fs::path& path, const std::vector<ZipEntry>& entries, std::int64_t unix_time) {
  const TempDir folder(Absolute(path).parent_path(), ".partial-");
  const fs::path partial = folder / "zip";
  const Fd fd(open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  std::uint64_t offset = 0;
  const auto append = [&](std::string_view bytes) {
    if (!fd || !WriteAll(fd.get(), bytes)) ThrowSystemError("cannot write " + path.string());
    offset += bytes.size();
  };
  ZipRecord directory;
  for (const ZipEntry& entry : entries) {
    append(DescribeEntry(entry, offset, DosTime(unix_time), directory));
    append(entry.stored);
  }
  EndDirectory(directory, entries.size(), offset);
  append(directory.bytes());
  // NFS reports a full disk only when a descriptor is closed.
  if (close(dup(fd.get())) != 0 || std::rename(partial.c_str(), path.c_str()) != 0) {
    ThrowSystemError("cannot write " + path.string());
  }
}

}  // namespace kiln::package
