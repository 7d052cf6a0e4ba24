// NVIDIA does not publish this layout. It is what `fatbinary` writes, and `make corpus` holds it to
// cuobjdump's reading of real libraries. Numbers are little-endian.
//
//   fat binary   0 u32 magic        4 u16 version     6 u16 header size    8 u64 size of entries
//   entry        0 u16 kind         4 u32 header size 8 u64 padded size   16 u32 compressed size
//               24 u16 minor       26 u16 major      28 u32 architecture
//               32 u32 name offset 36 u32 name size  40 u64 flags         56 u64 unpacked size
#include "binary/fatbin.h"

#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

namespace kiln::binary {
namespace {

constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";
constexpr std::uint64_t kFlagOldCompression = 0x1000;
constexpr std::uint64_t kFlagLz4 = 0x2000;
constexpr std::uint64_t kFlagZstd = 0x8000;
constexpr std::uint64_t kFlagArchSpecific = 0x100000;
constexpr std::uint64_t kFlagFamilySpecific = 0x200000;
constexpr std::uint64_t kLargestUnpackedEntry = 1 << 30;

FatbinEntry::Kind EntryKind(std::uint16_t kind) {
  switch (kind) {
    case 1: return FatbinEntry::Kind::kPtx;
    case 2: return FatbinEntry::Kind::kCubin;
    case 8: return FatbinEntry::Kind::kLtoIr;
    default: return FatbinEntry::Kind::kOther;
  }
}

FatbinEntry::Compression EntryCompression(std::uint64_t flags) {
  if ((flags & kFlagLz4) != 0) return FatbinEntry::Compression::kLz4;
  if ((flags & kFlagZstd) != 0) return FatbinEntry::Compression::kZstd;
  if ((flags & kFlagOldCompression) != 0) return FatbinEntry::Compression::kUnknown;
  return FatbinEntry::Compression::kNone;
}

FatbinEntry ReadFatbinEntry(Reader& entries) {
  const std::uint32_t header_size = entries.At(entries.position() + 4).U32();
  Reader header = entries.Slice(entries.position(), header_size, "the header of a GPU image");
  FatbinEntry entry{.kind = EntryKind(header.U16())};
  entry.stored = entries.Skip(header_size).Take(header.Seek(8).U64());
  const std::uint32_t compressed_size = header.U32();
  entry.minor = header.Seek(24).U16();
  entry.major = header.U16();
  entry.arch = static_cast<int>(header.U32() & 0xffff);
  const std::uint32_t name_offset = header.U32();
  const std::uint32_t name_size = header.U32();
  if (name_size != 0) entry.source = header.Slice(name_offset, name_size, "a name").bytes();
  const std::uint64_t flags = header.U64();
  if ((flags & kFlagArchSpecific) != 0) entry.suffix = 'a';
  if ((flags & kFlagFamilySpecific) != 0) entry.suffix = 'f';
  entry.compression = EntryCompression(flags);
  if (entry.compression != FatbinEntry::Compression::kNone) {
    entry.stored = entry.stored.substr(0, compressed_size);
    entry.unpacked_size = header.Seek(56).U64();
  }
  return entry;
}

std::string DecompressEntry(const FatbinEntry& entry, std::string_view file) {
  if (entry.unpacked_size > kLargestUnpackedEntry || entry.stored.size() > kLargestUnpackedEntry) {
    throw FormatError(file, fmt::format("the {} image is over 1 GiB", entry.Target()));
  }
  std::string bytes(entry.unpacked_size, '\0');
  std::size_t size = SIZE_MAX;
  if (entry.compression == FatbinEntry::Compression::kLz4) {
    size =
        LZ4_decompress_safe(entry.stored.data(), bytes.data(),
                            static_cast<int>(entry.stored.size()), static_cast<int>(bytes.size()));
  } else if (entry.compression == FatbinEntry::Compression::kZstd) {
    size = ZSTD_decompress(bytes.data(), bytes.size(), entry.stored.data(), entry.stored.size());
  }
  // Both libraries' error codes are huge as sizes.
  if (size > bytes.size()) {
    throw FormatError(file, fmt::format("the {} image does not decompress", entry.Target()));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

std::string FatbinEntry::Target() const {
  const char* prefix = kind == Kind::kPtx ? "compute" : kind == Kind::kLtoIr ? "lto" : "sm";
  return fmt::format("{}_{}{}", prefix, arch, std::string(suffix != 0 ? 1 : 0, suffix));
}

std::string FatbinEntry::Unpack(std::string_view file) const {
  std::string bytes =
      compression == Compression::kNone ? std::string(stored) : DecompressEntry(*this, file);
  if (kind == Kind::kPtx) bytes.erase(bytes.find_last_not_of('\0') + 1);
  return bytes;
}

bool IsFatbin(std::string_view bytes) { return bytes.starts_with(kFatbinMagic); }

std::vector<Fatbin> ReadFatbins(std::string_view bytes, std::string_view file) {
  std::vector<Fatbin> fatbins;
  const Reader all(bytes, file, "the GPU code");
  // Linkers pad between them.
  for (std::size_t at = 0; (at = bytes.find(kFatbinMagic, at)) != std::string_view::npos;) {
    Reader header = all.At(at + 6);
    const std::uint16_t header_size = header.U16();
    if (header_size < 16) all.Fail("a fat binary has a damaged header");
    Reader entries = all.Slice(at + header_size, header.U64(), "a fat binary");
    Fatbin& fatbin = fatbins.emplace_back();
    while (entries.remaining() != 0) fatbin.entries.push_back(ReadFatbinEntry(entries));
    at += header_size + entries.size();
  }
  return fatbins;
}

std::vector<Fatbin> ReadFatbins(const ElfFile& file, bool relocatable) {
  const Section* section = file.FindSection(relocatable ? "__nv_relfatbin" : ".nv_fatbin");
  return section == nullptr ? std::vector<Fatbin>() : ReadFatbins(section->bytes, file.name());
}

}  // namespace kiln::binary
