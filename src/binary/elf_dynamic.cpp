#include <fmt/core.h>

#include <algorithm>

#include "binary/elf.h"

namespace kiln::binary {
namespace {

constexpr std::uint16_t kHiddenVersionBit = 0x8000;
constexpr std::size_t kMostVersions = 0x8000;  // Their indexes have 15 bits.

std::uint32_t GnuHash(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const unsigned char c : name) hash = hash * 33 + c;
  return hash;
}

std::uint32_t SysvHash(std::string_view name) {
  std::uint32_t hash = 0;
  for (const unsigned char c : name) {
    hash = (hash << 4) + c;
    hash ^= (hash >> 24) & 0xf0;
  }
  return hash & 0x0fffffff;
}

// DT_GNU_HASH: a header, a Bloom filter, buckets that hold symbol indexes, and then one hash for
// each symbol from `first_symbol` on, whose low bit ends a chain.
struct GnuHashTable {
  explicit GnuHashTable(Reader reader)
      : table(reader), bucket_count(table.U32()), first_symbol(table.U32()) {
    buckets_offset = 16 + std::uint64_t{table.U32()} * table.word_size();
  }
  std::uint32_t Bucket(std::uint64_t index) { return table.Seek(buckets_offset + 4 * index).U32(); }
  std::uint32_t HashOf(std::uint32_t symbol) {
    return Bucket(std::uint64_t{bucket_count} + (symbol - first_symbol));
  }

  Reader table;
  std::uint32_t bucket_count;
  std::uint32_t first_symbol;
  std::uint64_t buckets_offset = 0;
};

// As glibc matches them: a definition without a version satisfies a reference to any.
bool SatisfiesReference(const Symbol& symbol, std::string_view name, std::string_view version) {
  if (symbol.name != name || !symbol.defined || symbol.binding == STB_LOCAL) return false;
  if (symbol.visibility == STV_HIDDEN || symbol.visibility == STV_INTERNAL) return false;
  return version.empty() || symbol.version.empty() || symbol.version == version;
}

}  // namespace

DynamicInfo::DynamicInfo(const ElfFile& file)
    : names_(file.file_.Slice(0, 0, "the dynamic section")),
      symbols_(names_),
      symbol_versions_(names_),
      gnu_hash_(names_),
      hash_(names_),
      symbol_size_(file.symbol_size()) {
  const auto segment = std::ranges::find(file.segments_, PT_DYNAMIC, &ElfFile::Segment::type);
  if (segment == file.segments_.end() || segment->file_size == 0) return;
  for (Reader table = file.file_.Slice(segment->offset, segment->file_size, "the dynamic section");
       table.remaining() != 0;) {
    const DynamicEntry entry{static_cast<std::int64_t>(table.Word()), table.Word()};
    if (entry.tag == DT_NULL) break;
    entries.push_back(entry);
  }
  names_ = Locate(file, DT_STRTAB, "the table of dynamic names");
  symbols_ = Locate(file, DT_SYMTAB, "the dynamic symbol table");
  symbol_versions_ = Locate(file, DT_VERSYM, "the table of symbol versions");
  gnu_hash_ = Locate(file, DT_GNU_HASH, "the hash table");
  hash_ = Locate(file, DT_HASH, "the hash table");
  for (const auto& [tag, value] : entries) {
    if (tag == DT_NEEDED) needed.push_back(names_.StringAt(value));
    if (tag == DT_SONAME) soname = names_.StringAt(value);
    if (tag == DT_RPATH) rpath = names_.StringAt(value);
    if (tag == DT_RUNPATH) runpath = names_.StringAt(value);
  }
  ReadVersionNeeds(file);
  ReadVersionDefinitions(file);
  symbol_count_ = CountSymbols(file);
  symbols_.Table(0, symbol_count_, symbol_size_, "the list of dynamic symbols");
}

std::optional<std::uint64_t> DynamicInfo::Value(std::int64_t tag) const {
  const auto found = std::ranges::find(entries, tag, &DynamicEntry::tag);
  if (found == entries.end()) return std::nullopt;
  return found->value;
}

Reader DynamicInfo::Locate(const ElfFile& file, std::int64_t tag, std::string_view part) const {
  const std::optional<std::uint64_t> address = Value(tag);
  if (!address) return file.file_.Slice(0, 0, part);
  for (const ElfFile::Segment& segment : file.segments_) {
    const std::uint64_t within = *address - segment.address;
    if (segment.type == PT_LOAD && *address >= segment.address && within < segment.file_size) {
      return file.file_.Slice(segment.offset + within, segment.file_size - within, part);
    }
  }
  file.file_.Fail(fmt::format("{} lies outside every loaded segment", part));
}

void DynamicInfo::ReadVersionNeeds(const ElfFile& file) {
  const Reader table = Locate(file, DT_VERNEED, "the table of needed versions");
  if (table.size() == 0) return;
  // Both levels are lists in which each entry gives the distance to the next, or 0.
  for (std::uint64_t at = 0, next = 1; next != 0; at += next) {
    Reader entry = table.At(at + 4);
    const std::string_view library = names_.StringAt(entry.U32());
    for (std::uint64_t item = at + entry.U32(), step = 1; step != 0; item += step) {
      if (version_needs.size() == kMostVersions) table.Fail("it needs too many symbol versions");
      Reader need = table.At(item + 4);
      const bool weak = (need.U16() & VER_FLG_WEAK) != 0;
      const std::uint16_t index = need.U16() & ~kHiddenVersionBit;
      version_needs.push_back({library, names_.StringAt(need.U32()), weak});
      versions_[index] = version_needs.back();
      step = need.U32();
    }
    next = entry.U32();
  }
}

void DynamicInfo::ReadVersionDefinitions(const ElfFile& file) {
  const Reader table = Locate(file, DT_VERDEF, "the table of defined versions");
  if (table.size() == 0) return;
  for (std::uint64_t at = 0, next = 1; next != 0; at += next) {
    if (defined_versions.size() == kMostVersions) table.Fail("it defines too many symbol versions");
    Reader entry = table.At(at + 2);
    const bool names_the_file = (entry.U16() & VER_FLG_BASE) != 0;
    const std::uint16_t index = entry.U16() & ~kHiddenVersionBit;
    const std::string_view name = names_.StringAt(table.At(at + entry.Skip(6).U32()).U32());
    defined_versions.push_back(name);
    if (!names_the_file) versions_[index] = {.version = name};
    next = entry.U32();
  }
}

// No dynamic entry gives the count, so without section headers it comes from a hash table.
std::uint32_t DynamicInfo::CountSymbols(const ElfFile& file) const {
  const auto section = std::ranges::find(file.sections(), SHT_DYNSYM, &Section::type);
  if (section != file.sections().end()) return section->size / symbol_size_;
  if (hash_.size() != 0) return hash_.At(4).U32();
  if (gnu_hash_.size() == 0) return 0;
  GnuHashTable table(gnu_hash_);
  std::uint32_t last = 0;
  for (std::uint32_t index = 0; index < table.bucket_count; ++index) {
    last = std::max(last, table.Bucket(index));
  }
  if (last == 0 || last < table.first_symbol) return table.first_symbol;
  while ((table.HashOf(last) & 1) == 0) ++last;
  return last + 1;
}

Symbol DynamicInfo::SymbolAt(std::uint32_t index) const {
  Reader entry = symbols_.At(index * symbol_size_);
  std::uint16_t raw_section = 0;
  Symbol symbol = ElfFile::ReadSymbol(entry, names_, raw_section);
  if (symbol_versions_.size() == 0) return symbol;
  const std::uint16_t version = symbol_versions_.At(std::uint64_t{index} * 2).U16();
  const auto found = versions_.find(version & ~kHiddenVersionBit);
  if (found != versions_.end()) {
    symbol.version = found->second.version;
    symbol.version_library = found->second.library;
    symbol.hidden_version = (version & kHiddenVersionBit) != 0;
  }
  return symbol;
}

std::optional<Symbol> DynamicInfo::FindDefinition(std::string_view name,
                                                  std::string_view version) const {
  std::optional<Symbol> best;
  const auto consider = [&](std::uint32_t index) {
    const Symbol symbol = SymbolAt(index);
    if (SatisfiesReference(symbol, name, version) && (!best || best->hidden_version)) best = symbol;
  };
  if (gnu_hash_.size() != 0) {
    GnuHashTable table(gnu_hash_);
    if (table.bucket_count == 0) return best;
    const std::uint32_t hash = GnuHash(name);
    std::uint32_t index = table.Bucket(hash % table.bucket_count);
    for (; index != 0 && index >= table.first_symbol; ++index) {
      const std::uint32_t stored = table.HashOf(index);
      if ((stored | 1) == (hash | 1)) consider(index);
      if ((stored & 1) != 0) break;
    }
  } else if (hash_.size() != 0) {
    const std::uint64_t bucket_count = hash_.At(0).U32();
    if (bucket_count == 0) return best;
    std::uint32_t index = hash_.At(8 + 4 * (SysvHash(name) % bucket_count)).U32();
    for (std::uint32_t steps = 0; index != 0 && steps < symbol_count_; ++steps) {
      consider(index);
      index = hash_.At(8 + 4 * (bucket_count + index)).U32();
    }
  }
  return best;
}

}  // namespace kiln::binary
