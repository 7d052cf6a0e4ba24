// Numbers are those of Apple's <mach-o/loader.h>, <mach-o/fat.h> and <mach-o/nlist.h>.
#include "binary/macho.h"

#include <fmt/core.h>

#include "binary/reader.h"

namespace kiln::binary {
namespace {

constexpr std::string_view kMachO32 = "\xce\xfa\xed\xfe", kMachO64 = "\xcf\xfa\xed\xfe";
constexpr std::string_view kUniversal32 = "\xca\xfe\xba\xbe", kUniversal64 = "\xca\xfe\xba\xbf";
// Java classes share the universal magic, and have their version, 45 or more, where the count is.
constexpr std::uint8_t kMostMachOParts = 20;

enum LoadCommand : std::uint32_t {
  kSymbolTable = 0x2,
  kLoadDylib = 0xc,
  kIdDylib = 0xd,
  kSegment64 = 0x19,
  kVersionMinMacos = 0x24,
  kBuildVersion = 0x32,
  kRpath = 0x8000001c,
  kReexportDylib = 0x8000001f,
};

std::string MachOMachine(std::uint32_t cpu) {
  switch (cpu) {
    case 0x7: return "i386";
    case 0x1000007: return "x86_64";
    case 0x100000c: return "arm64";
    default: return fmt::format("cpu{:x}", cpu);
  }
}

void ReadUndefinedSymbols(Reader command, const Reader& file, MachO& image) {
  constexpr std::uint8_t kUndefinedExternal = 0x01, kPrivateBit = 0x10;
  const std::uint32_t offset = command.U32(), count = command.U32(), names_offset = command.U32();
  const Reader names = file.Slice(names_offset, command.U32(), "the table of symbol names");
  Reader table = file.Table(offset, count, 8 + file.word_size(), "the symbol table");
  image.undefined.clear();
  while (table.remaining() != 0) {
    const std::uint32_t name_offset = table.U32();
    const std::uint8_t type = table.U8();
    // With a value it is a common symbol, which the file defines.
    if (table.Skip(3).Word() != 0 || (type & ~kPrivateBit) != kUndefinedExternal) continue;
    const std::string_view name = names.StringAt(name_offset);
    image.undefined.push_back(name.substr(name.starts_with('_') ? 1 : 0));
  }
}

void ReadLoadCommand(Reader command, const Reader& file, MachO& image) {
  constexpr std::uint32_t kPlatformMacos = 1;
  const std::uint32_t kind = command.U32();
  command.Skip(4);
  switch (kind) {
    case kSymbolTable: ReadUndefinedSymbols(command, file, image); break;
    case kLoadDylib:
    case kReexportDylib: image.needed.push_back(command.StringAt(command.U32())); break;
    case kIdDylib: image.install_name = command.StringAt(command.U32()); break;
    case kRpath: image.rpaths.push_back(command.StringAt(command.U32())); break;
    case kVersionMinMacos: image.minimum_macos = command.U32(); break;
    case kBuildVersion:
      if (command.U32() == kPlatformMacos) image.minimum_macos = command.U32();
      break;
    case kSegment64: {
      const std::uint64_t offset = command.Skip(32).U64();
      file.Slice(offset, command.U64(), "a segment");
      break;
    }
    default: break;
  }
}

MachO ReadMachOPart(Reader file) {
  const std::string_view magic = file.Take(4);
  if (magic != kMachO32 && magic != kMachO64) file.Fail("not a little-endian Mach-O file");
  file.set_big_endian(false);
  file.set_word_size(magic == kMachO64 ? 8 : 4);
  MachO image{.machine = MachOMachine(file.U32())};
  image.is_object = file.Skip(4).U32() == 1;
  std::uint32_t count = file.U32();
  for (std::uint64_t at = magic == kMachO64 ? 32 : 28; count != 0; --count) {
    const Reader command = file.Slice(at, file.At(at + 4).U32(), "a load command");
    ReadLoadCommand(command, file, image);
    at += command.size();
  }
  return image;
}

bool IsUniversal(std::string_view bytes) {
  return (bytes.starts_with(kUniversal32) || bytes.starts_with(kUniversal64)) &&
         bytes.size() >= 8 && bytes.substr(4, 3) == std::string_view("\0\0\0", 3) &&
         static_cast<std::uint8_t>(bytes[7]) <= kMostMachOParts;
}

}  // namespace

bool IsMachO(std::string_view bytes) {
  return bytes.starts_with(kMachO32) || bytes.starts_with(kMachO64) || IsUniversal(bytes);
}

std::vector<MachO> ReadMachO(std::string_view bytes, std::string_view file) {
  Reader reader(bytes, file);
  if (!IsUniversal(bytes)) return {ReadMachOPart(reader)};
  reader.set_big_endian(true);
  reader.set_word_size(reader.Take(4) == kUniversal64 ? 8 : 4);
  std::vector<MachO> images;
  for (std::uint32_t count = reader.U32(); count != 0; --count) {
    const std::uint64_t offset = reader.Skip(8).Word();
    const Reader part = reader.Slice(offset, reader.Word(), "one processor's part");
    reader.Skip(reader.word_size());
    // A universal static library has archives for parts.
    if (!part.bytes().starts_with("!<arch>")) images.push_back(ReadMachOPart(part));
  }
  return images;
}

}  // namespace kiln::binary
