#pragma once

#include <elf.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "binary/reader.h"

// Reads ELF files of either width and byte order: objects, cubins, programs and shared libraries.
// Nothing is copied: every string_view points into the caller's bytes, which must outlive it.
// Numbers are those of <elf.h>. Any function may throw FormatError.
namespace kiln::binary {

bool IsElf(std::string_view bytes);
// As `uname -m` names it: "x86_64", "aarch64".
std::string MachineName(std::uint16_t machine, bool little_endian = true);

struct Section {
  std::uint32_t index = 0;
  std::string_view name;
  std::uint32_t type = 0;
  std::uint64_t flags = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint32_t link = 0;
  std::uint32_t info = 0;
  std::string_view bytes;  // Empty for sections that take no room in the file, such as .bss.
};

struct Symbol {
  std::string_view name;  // For an STT_SECTION symbol, that of its section.
  std::uint64_t value = 0;
  std::uint64_t size = 0;
  std::uint8_t binding = 0;     // STB_*
  std::uint8_t type = 0;        // STT_*
  std::uint8_t visibility = 0;  // STV_*
  std::uint8_t other = 0;       // All of st_other, in which cubins mark kernels.
  bool defined = false;
  // An index into sections(); 0 for undefined, absolute and common symbols.
  std::uint32_t section = 0;

  // Dynamic symbols only.
  std::string_view version;          // "GLIBC_2.34"; empty if it has none.
  std::string_view version_library;  // Where an undefined symbol expects that version.
  bool hidden_version = false;       // name@VERSION rather than name@@VERSION.
};

struct Relocation {
  std::uint64_t offset = 0;
  std::uint32_t type = 0;
  std::uint32_t symbol = 0;  // An index into Symbols(), or DynamicSymbols() in a linked file.
  std::int64_t addend = 0;
};

class ElfFile {
 public:
  // `name` is for messages.
  ElfFile(std::string_view bytes, std::string name);

  const std::string& name() const { return *name_; }
  std::uint16_t type() const { return type_; }        // ET_*
  std::uint16_t machine() const { return machine_; }  // EM_*
  bool is_64_bit() const { return file_.word_size() == 8; }
  std::string MachineName() const;

  const std::vector<Section>& sections() const { return sections_; }
  const Section* FindSection(std::string_view name) const;

  // Whole tables, with the null symbol at index 0; empty if the file has none.
  std::vector<Symbol> Symbols() const;         // .symtab
  std::vector<Symbol> DynamicSymbols() const;  // .dynsym
  // Those that apply to `section`.
  std::vector<Relocation> Relocations(const Section& section) const;

  // If PT_GNU_STACK asks for an executable stack, the offset of the byte that holds its PF_X.
  std::optional<std::uint64_t> executable_stack_flag() const { return executable_stack_flag_; }

 private:
  friend class DynamicInfo;
  struct Segment {
    std::uint32_t type;
    std::uint64_t offset, address, file_size;
  };

  void ReadSegments(Reader table, std::uint64_t table_offset, std::uint64_t entry_size);
  void ReadSections(std::uint64_t offset, std::uint64_t entry_size, std::uint64_t count,
                    std::uint32_t names_index);
  Reader Contents(std::uint32_t section, std::string_view part) const;
  std::uint64_t symbol_size() const { return is_64_bit() ? 24 : 16; }
  // Leaves st_shndx as it stands in `raw_section`.
  static Symbol ReadSymbol(Reader& table, const Reader& names, std::uint16_t& raw_section);

  std::shared_ptr<const std::string> name_;  // Readers point at it.
  Reader file_;
  std::uint16_t type_ = 0;
  std::uint16_t machine_ = 0;
  std::vector<Segment> segments_;
  std::optional<std::uint64_t> executable_stack_flag_;
  std::vector<Section> sections_;
  std::multimap<std::uint32_t, std::uint32_t> relocation_sections_;  // By the one they apply to.
};

struct DynamicEntry {
  std::int64_t tag = 0;  // DT_*
  std::uint64_t value = 0;
};

struct VersionNeed {
  std::string_view library;
  std::string_view version;
  bool weak = false;
};

// A file as the dynamic loader sees it. It is found through the program headers, so it is there
// even when every section header has been stripped. Empty for files that are not linked
// dynamically. Valid as long as the ElfFile, or a copy of it, is.
class DynamicInfo {
 public:
  explicit DynamicInfo(const ElfFile& file);

  std::vector<DynamicEntry> entries;
  std::string_view soname;
  std::vector<std::string_view> needed;
  std::optional<std::string_view> rpath;
  std::optional<std::string_view> runpath;
  std::vector<VersionNeed> version_needs;
  std::vector<std::string_view> defined_versions;

  std::optional<std::uint64_t> Value(std::int64_t tag) const;
  std::uint32_t symbol_count() const { return symbol_count_; }
  Symbol SymbolAt(std::uint32_t index) const;
  // The definition that a reference to `name` would bind to, found through the file's own hash
  // table. An empty `version` asks for the default one.
  std::optional<Symbol> FindDefinition(std::string_view name, std::string_view version = "") const;

 private:
  void ReadVersionNeeds(const ElfFile& file);
  void ReadVersionDefinitions(const ElfFile& file);
  std::uint32_t CountSymbols(const ElfFile& file) const;
  // From the address that `tag` holds to the end of its segment; empty without that tag.
  Reader Locate(const ElfFile& file, std::int64_t tag, std::string_view part) const;

  Reader names_, symbols_, symbol_versions_, gnu_hash_, hash_;
  std::uint64_t symbol_size_ = 0;
  std::uint32_t symbol_count_ = 0;
  std::map<std::uint16_t, VersionNeed> versions_;  // By index; no library if defined here.
};

}  // namespace kiln::binary
