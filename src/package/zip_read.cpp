#include <fmt/core.h>
#include <libdeflate.h>
#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <unordered_set>

#include "binary/reader.h"
#include "package/zip.h"

namespace kiln::package {
namespace {

using binary::Reader;

struct ZipDirectory {
  Reader table;
  std::uint64_t count;
};

ZipDirectory FindZipDirectory(const Reader& file) {
  constexpr std::uint64_t kEndSize = 22, kLongestComment = 0xffff, kLocatorSize = 20;
  const std::uint64_t tail = file.size() - std::min(file.size(), kEndSize + kLongestComment);
  const std::size_t found = file.bytes().substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos) {
    file.Fail(IsZip(file.bytes()) ? "cut short: the zip file has no directory at its end"
                                  : "not a zip file");
  }
  const std::uint64_t end = tail + found;
  Reader record = file.At(end + 10);
  std::uint64_t count = record.U16(), size = record.U32(), offset = record.U32();
  record.Skip(record.U16());
  if (end >= kLocatorSize && file.At(end - kLocatorSize).Take(4) == "PK\6\7") {
    record.Seek(file.At(end - kLocatorSize + 8).U64());
    if (record.Take(4) != "PK\6\6") file.Fail("the ZIP64 directory is damaged");
    count = record.Skip(28).U64();
    size = record.U64();
    offset = record.U64();
  }
  return {file.Slice(offset, size, "the zip directory"), count};
}

// Each of `fields` that did not fit in 32 bits is in the ZIP64 extra field, in this order.
void ReadLargeFields(Reader extra, std::initializer_list<std::uint64_t*> fields) {
  while (extra.remaining() >= 4) {
    const std::uint16_t id = extra.U16();
    const std::uint16_t size = extra.U16();
    if (id != 1) {
      extra.Skip(size);
      continue;
    }
    for (std::uint64_t* field : fields) {
      if (*field == UINT32_MAX) *field = extra.U64();
    }
    return;
  }
}

std::uint32_t EntryMode(std::uint32_t recorded, std::string_view name) {
  if (name.ends_with('/')) return S_IFDIR | 0755;
  if (S_ISLNK(recorded)) return S_IFLNK | 0777;
  return S_IFREG | ((recorded & 0111) != 0 ? 0755 : 0644);
}

ZipEntry ReadZipEntry(Reader& table, const Reader& file, const std::string& archive) {
  if (table.Take(4) != "PK\1\2") file.Fail("the zip directory is damaged");
  const std::uint16_t flags = table.Skip(4).U16();
  const std::uint16_t method = table.U16();
  ZipEntry entry{.deflated = method == 8, .crc = table.Skip(4).U32()};
  std::uint64_t stored_size = table.U32();
  entry.size = table.U32();
  const std::uint16_t name_size = table.U16(), extra_size = table.U16(), comment_size = table.U16();
  const std::uint32_t attributes = table.Skip(4).U32();
  std::uint64_t offset = table.U32();
  const std::string_view name = table.Take(name_size);
  ReadLargeFields(table.Slice(table.position(), extra_size, "an extra field"),
                  {&entry.size, &stored_size, &offset});
  table.Skip(extra_size).Skip(comment_size);
  entry.name = SafeMemberName(name, archive);
  entry.mode = EntryMode(attributes >> 16, name);
  if ((flags & 1) != 0 || (method != 0 && method != 8)) {
    throw InputError(
        fmt::format("{}: '{}' is encrypted, or compressed other than by deflate", archive, name),
        "pack it again with the usual settings of `zip`");
  }

  Reader local = file.At(offset);
  if (local.Take(4) != "PK\3\4") file.Fail(fmt::format("the header of '{}' is damaged", name));
  const std::uint16_t local_name_size = local.Skip(22).U16(), local_extra_size = local.U16();
  if (local.Take(local_name_size) != name) file.Fail(fmt::format("'{}' has two names", name));
  entry.stored = local.Skip(local_extra_size).Take(stored_size);
  return entry;
}

void RefuseOverlaps(const std::vector<ZipEntry>& entries, const Reader& file) {
  std::vector<std::pair<const char*, const char*>> ranges;
  std::unordered_set<std::string_view> names;
  for (const ZipEntry& entry : entries) {
    if (S_ISDIR(entry.mode)) continue;
    ranges.emplace_back(entry.stored.data(), entry.stored.data() + entry.stored.size());
    if (!names.insert(entry.name).second) {
      file.Fail(fmt::format("refused: it holds '{}' twice", entry.name));
    }
  }
  std::ranges::sort(ranges);
  for (std::size_t index = 1; index < ranges.size(); ++index) {
    if (ranges[index].first < ranges[index - 1].second) {
      file.Fail("refused as a decompression bomb: its members overlap");
    }
  }
}

}  // namespace

bool IsZip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

std::vector<ZipEntry> ReadZip(std::string_view bytes, const std::string& archive,
                              const ArchiveLimits& limits) {
  const Reader file(bytes, archive);
  ZipDirectory directory = FindZipDirectory(file);
  ArchiveBudget budget(archive, bytes.size(), limits);
  std::vector<ZipEntry> entries;
  // The count wraps in large archives without ZIP64, so the directory's size decides.
  while (directory.table.remaining() != 0) {
    entries.push_back(ReadZipEntry(directory.table, file, archive));
    budget.Spend(entries.back().size);
  }
  if (entries.size() < directory.count) file.Fail("the zip directory lacks members");
  std::erase_if(entries, [](const ZipEntry& entry) { return entry.name.empty(); });
  RefuseOverlaps(entries, file);
  return entries;
}

MappedFile Inflate(const ZipEntry& entry, std::string_view archive) {
  MappedFile result = MappedFile::Scratch(entry.size);
  bool whole = entry.size == 0;
  if (!whole && entry.deflated) {
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!state) throw std::bad_alloc();
    whole = libdeflate_deflate_decompress(state.get(), entry.stored.data(), entry.stored.size(),
                                          result.data(), entry.size, nullptr) == LIBDEFLATE_SUCCESS;
  } else if (!whole && entry.stored.size() == entry.size) {
    std::ranges::copy(entry.stored, result.data());
    whole = true;
  }
  if (!whole || libdeflate_crc32(0, result.data(), entry.size) != entry.crc) {
    throw binary::FormatError(
        archive, fmt::format("'{}' does not match its recorded size and checksum", entry.name));
  }
  return result;
}

std::string Peek(const ZipEntry& entry, std::size_t count) {
  if (!entry.deflated) return std::string(entry.stored.substr(0, count));
  std::string bytes(count, '\0');
  z_stream stream{};  // libdeflate cannot stop early.
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(entry.stored.data());
  stream.avail_in = std::min<std::size_t>(entry.stored.size(), UINT32_MAX);
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = count;
  inflate(&stream, Z_SYNC_FLUSH);
  bytes.resize(count - stream.avail_out);
  inflateEnd(&stream);
  return bytes;
}

}  // namespace kiln::package
