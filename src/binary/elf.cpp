#include "binary/elf.h"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::binary {
namespace {

// Besides SHT_NOBITS, cubins have types of their own for memory that only exists on the GPU.
bool TakesNoRoom(std::uint32_t type, std::uint16_t machine) {
  constexpr std::uint32_t kCudaGlobal = 0x70000007, kCudaLocal = 0x70000009,
                          kCudaShared = 0x7000000a, kCudaReservedShared = 0x70000015;
  if (type == SHT_NULL || type == SHT_NOBITS) return true;
  return machine == EM_CUDA && (type == kCudaGlobal || type == kCudaLocal || type == kCudaShared ||
                                type == kCudaReservedShared);
}

}  // namespace

bool IsElf(std::string_view bytes) { return bytes.starts_with(ELFMAG); }

std::string MachineName(std::uint16_t machine, bool little_endian) {
  switch (machine) {
    case EM_X86_64: return "x86_64";
    case EM_386: return "i686";
    case EM_AARCH64: return "aarch64";
    case EM_ARM: return "armv7l";
    case EM_PPC64: return little_endian ? "ppc64le" : "ppc64";
    case EM_S390: return "s390x";
    case EM_RISCV: return "riscv64";
    case EM_CUDA: return "cuda";
    case EM_AMDGPU: return "amdgpu";
    default: return fmt::format("machine{}", machine);
  }
}

ElfFile::ElfFile(std::string_view bytes, std::string name)
    : name_(std::make_shared<const std::string>(std::move(name))), file_(bytes, *name_) {
  if (!IsElf(bytes)) file_.Fail("not an ELF file");
  const std::uint8_t width = file_.At(EI_CLASS).U8();
  if (width != ELFCLASS32 && width != ELFCLASS64) file_.Fail("neither 32-bit nor 64-bit ELF");
  file_.set_word_size(width == ELFCLASS64 ? 8 : 4);
  file_.set_big_endian(file_.At(EI_DATA).U8() == ELFDATA2MSB);

  Reader header = file_.At(EI_NIDENT);
  type_ = header.U16();
  machine_ = header.U16();
  header.Skip(4).Word();  // The version and the entry point.
  const std::uint64_t segments_offset = header.Word();
  const std::uint64_t sections_offset = header.Word();
  const std::uint16_t segment_size = header.Skip(6).U16();
  const std::uint16_t segment_count = header.U16();
  const std::uint16_t section_size = header.U16();
  const std::uint16_t section_count = header.U16();
  const std::uint16_t names_index = header.U16();
  if (segment_count != 0) {
    ReadSegments(file_.Table(segments_offset, segment_count, segment_size, "the program header"),
                 segments_offset, segment_size);
  }
  if (sections_offset != 0) ReadSections(sections_offset, section_size, section_count, names_index);
}

void ElfFile::ReadSegments(Reader table, std::uint64_t table_offset, std::uint64_t entry_size) {
  while (table.remaining() != 0) {
    Reader entry = table.Slice(table.position(), entry_size, "a program header");
    Segment segment{.type = entry.U32()};
    const std::uint64_t flags = is_64_bit() ? 4 : 24;
    if (segment.type == PT_GNU_STACK && (entry.At(flags).U32() & PF_X) != 0) {
      const bool big_endian = file_.At(EI_DATA).U8() == ELFDATA2MSB;
      executable_stack_flag_ = table_offset + table.position() + flags + (big_endian ? 3 : 0);
    }
    table.Skip(entry_size);
    if (is_64_bit()) entry.Skip(4);  // The flags.
    segment.offset = entry.Word();
    segment.address = entry.Word();
    segment.file_size = entry.Skip(entry.word_size()).Word();
    if (segment.type == PT_LOAD && segment.file_size != 0 && machine_ != EM_CUDA) {
      file_.Slice(segment.offset, segment.file_size, "a loaded segment");
    }
    segments_.push_back(segment);
  }
}

void ElfFile::ReadSections(std::uint64_t offset, std::uint64_t entry_size, std::uint64_t count,
                           std::uint32_t names_index) {
  // With 65,280 sections or more, the first header holds the true count and index.
  Reader first = file_.Slice(offset, entry_size, "the section table");
  const std::uint64_t large_count = first.Skip(8 + 3 * first.word_size()).Word();
  if (count == 0) count = large_count;
  if (names_index == SHN_XINDEX) names_index = first.U32();

  Reader table = file_.Table(offset, count, entry_size, "the section table");
  std::vector<std::uint32_t> name_offsets;
  for (std::uint32_t index = 0; index < count; ++index) {
    name_offsets.push_back(table.Seek(index * entry_size).U32());
    Section section{.index = index, .type = table.U32(), .flags = table.Word()};
    section.address = table.Word();
    const std::uint64_t start = table.Word();
    section.size = table.Word();
    section.link = table.U32();
    section.info = table.U32();
    if (!TakesNoRoom(section.type, machine_) && section.size != 0) {
      section.bytes = file_.Slice(start, section.size, "a section").bytes();
    }
    if (section.type == SHT_RELA || section.type == SHT_REL) {
      relocation_sections_.emplace(section.info, index);
    }
    sections_.push_back(section);
  }
  if (names_index == SHN_UNDEF) return;
  const Reader names = Contents(names_index, "the table of section names");
  for (Section& section : sections_) section.name = names.StringAt(name_offsets[section.index]);
}

Reader ElfFile::Contents(std::uint32_t section, std::string_view part) const {
  if (section >= sections_.size()) file_.Fail(fmt::format("{} is missing", part));
  const std::string_view bytes = sections_[section].bytes;
  return file_.Slice(bytes.empty() ? 0 : bytes.data() - file_.bytes().data(), bytes.size(), part);
}

std::string ElfFile::MachineName() const {
  return binary::MachineName(machine_, file_.At(EI_DATA).U8() != ELFDATA2MSB);
}

const Section* ElfFile::FindSection(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

Symbol ElfFile::ReadSymbol(Reader& table, const Reader& names, std::uint16_t& raw_section) {
  Symbol symbol{.name = names.StringAt(table.U32())};
  const auto read_place = [&] {
    symbol.value = table.Word();
    symbol.size = table.Word();
  };
  if (table.word_size() == 4) read_place();
  const std::uint8_t info = table.U8();
  symbol.other = table.U8();
  raw_section = table.U16();
  if (table.word_size() == 8) read_place();
  symbol.binding = ELF64_ST_BIND(info);
  symbol.type = ELF64_ST_TYPE(info);
  symbol.visibility = ELF64_ST_VISIBILITY(symbol.other);
  symbol.defined = raw_section != SHN_UNDEF;
  symbol.section = raw_section < SHN_LORESERVE ? raw_section : 0;
  return symbol;
}

std::vector<Symbol> ElfFile::Symbols() const {
  const auto found = std::ranges::find(sections_, SHT_SYMTAB, &Section::type);
  if (found == sections_.end()) return {};
  const auto extended = std::ranges::find(sections_, SHT_SYMTAB_SHNDX, &Section::type);
  const Reader names = Contents(found->link, "the table of symbol names");
  std::vector<Symbol> symbols;
  symbols.reserve(found->bytes.size() / symbol_size());
  for (Reader table = Contents(found->index, "the symbol table"); table.remaining() != 0;) {
    std::uint16_t raw_section = 0;
    Symbol symbol = ReadSymbol(table, names, raw_section);
    if (raw_section == SHN_XINDEX && extended != sections_.end()) {
      symbol.section =
          Contents(extended->index, "the table of section indexes").Seek(4 * symbols.size()).U32();
    }
    if (symbol.section >= sections_.size()) file_.Fail("a symbol lies in a missing section");
    if (symbol.type == STT_SECTION && symbol.name.empty()) {
      symbol.name = sections_[symbol.section].name;
    }
    symbols.push_back(symbol);
  }
  return symbols;
}

std::vector<Symbol> ElfFile::DynamicSymbols() const {
  const DynamicInfo dynamic(*this);
  std::vector<Symbol> symbols;
  symbols.reserve(dynamic.symbol_count());
  for (std::uint32_t index = 0; index < dynamic.symbol_count(); ++index) {
    symbols.push_back(dynamic.SymbolAt(index));
  }
  return symbols;
}

std::vector<Relocation> ElfFile::Relocations(const Section& section) const {
  std::vector<Relocation> relocations;
  for (auto [at, end] = relocation_sections_.equal_range(section.index); at != end; ++at) {
    const bool has_addends = sections_[at->second].type == SHT_RELA;
    for (Reader table = Contents(at->second, "a relocation table"); table.remaining() != 0;) {
      Relocation relocation{.offset = table.Word()};
      const std::uint64_t info = table.Word();
      relocation.type = is_64_bit() ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
      relocation.symbol = is_64_bit() ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
      if (has_addends && is_64_bit()) {
        relocation.addend = static_cast<std::int64_t>(table.U64());
      } else if (has_addends) {
        relocation.addend = static_cast<std::int32_t>(table.U32());
      }
      relocations.push_back(relocation);
    }
  }
  return relocations;
}

}  // namespace kiln::binary
