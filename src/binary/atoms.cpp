#include "binary/atoms.h"

#include <algorithm>
#include <set>

namespace kiln::binary {
namespace {

bool IsExceptionTable(const Section& section) {
  return section.name.starts_with(".gcc_except_table");
}

// Whether the compiler puts unrelated constants into it, whatever its flags.
bool IsPool(const Section& section) {
  static const std::set<std::string_view> kPools = {
      ".rodata",           ".data", ".bss", ".data.rel", ".data.rel.local", ".data.rel.ro",
      ".data.rel.ro.local"};
  return (section.flags & SHF_MERGE) != 0 || kPools.contains(section.name);
}

std::vector<Relocation> InOrder(std::vector<Relocation> relocations) {
  std::ranges::stable_sort(relocations, {}, &Relocation::offset);
  return relocations;
}

}  // namespace

AtomGraph::AtomGraph(const ElfFile& file)
    : file_(file), symbols_(file.Symbols()), by_start_(file.sections().size()) {
  const std::vector<Section>& sections = file.sections();
  const Section* frames = file.FindSection(".eh_frame");
  std::vector<std::map<std::uint64_t, std::uint64_t>> sizes(sections.size());  // By start.
  for (const Symbol& symbol : symbols_) {
    if (symbol.section == 0 || !IsPool(sections[symbol.section])) continue;
    std::uint64_t& size = sizes[symbol.section][symbol.value];
    size = std::max(size, symbol.size);
  }
  if (frames != nullptr) {
    for (const Relocation& relocation : file.Relocations(*frames)) {
      const Symbol& symbol = SymbolOf(relocation);
      if (IsExceptionTable(sections[symbol.section])) {
        sizes[symbol.section].emplace(symbol.value + relocation.addend, 0);
      }
    }
  }
  for (const Section& section : sections) {
    if ((section.flags & SHF_ALLOC) == 0 || &section == frames) continue;
    sizes[section.index].emplace(0, 0);
    AddAtoms(section, sizes[section.index]);
  }
  for (const Symbol& symbol : symbols_) {
    const std::optional<std::size_t> atom = AtomOf(symbol);
    const bool is_named = symbol.type != STT_SECTION && symbol.type != STT_NOTYPE;
    if (atom && is_named && !symbol.name.starts_with(".L")) atoms_[*atom].name = symbol.name;
  }
  for (const Section& section : sections) {
    if (by_start_[section.index].empty()) continue;
    for (const Relocation& relocation : InOrder(file.Relocations(section))) {
      Atom& atom = atoms_[*AtomAt(section.index, static_cast<std::int64_t>(relocation.offset))];
      atom.references.push_back(Resolve(section, relocation));
      atom.references.back().offset = relocation.offset - atom.start;
    }
  }
  ReadGroups();
  if (frames != nullptr) AddExceptionTables(*frames);
}

void AtomGraph::AddAtoms(const Section& section,
                         const std::map<std::uint64_t, std::uint64_t>& sizes) {
  for (auto at = sizes.begin(); at != sizes.end() && at->first <= section.size; ++at) {
    const auto [start, size] = *at;
    const std::uint64_t end = std::next(at) == sizes.end() ? section.size : std::next(at)->first;
    Atom atom{.section = &section, .start = start, .size = size != 0 ? size : end - start};
    if (!section.bytes.empty()) atom.bytes = section.bytes.substr(start, atom.size);
    // A label has no size, and the padding after it depends on what comes next.
    if (size == 0 && (IsPool(section) || IsExceptionTable(section))) {
      atom.bytes = atom.bytes.substr(0, atom.bytes.find_last_not_of('\0') + 1);
      atom.size = atom.bytes.size();
    }
    atom.group = section.index;
    by_start_[section.index][static_cast<std::int64_t>(start)] = atoms_.size();
    atoms_.push_back(atom);
  }
}

void AtomGraph::ReadGroups() {
  for (const Section& group : file_.sections()) {
    if (group.type != SHT_GROUP) continue;
    Reader members(group.bytes, file_.name(), "a section group");
    for (members.Skip(4); members.remaining() != 0;) {
      const std::uint32_t section = members.U32();
      if (section >= by_start_.size()) continue;
      for (const auto& [start, atom] : by_start_[section]) atoms_[atom].group = group.index;
    }
  }
}

// A frame description refers first to its function, and then to that function's table.
void AtomGraph::AddExceptionTables(const Section& frames) {
  std::optional<std::size_t> function;
  for (const Relocation& relocation : InOrder(file_.Relocations(frames))) {
    const std::optional<std::size_t> target = Resolve(frames, relocation).atom;
    if (!target) continue;
    if (atoms_[*target].IsCode()) {
      function = target;
    } else if (function && IsExceptionTable(*atoms_[*target].section)) {
      atoms_[*function].exception_tables.push_back(*target);
    }
  }
}

std::optional<std::size_t> AtomGraph::AtomOf(const Symbol& symbol) const {
  return AtomAt(symbol.section, static_cast<std::int64_t>(symbol.value));
}

std::optional<std::size_t> AtomGraph::AtomAt(std::uint32_t section, std::int64_t offset) const {
  const std::map<std::int64_t, std::size_t>& atoms = by_start_[section];
  if (atoms.empty()) return std::nullopt;
  return std::prev(atoms.upper_bound(std::max<std::int64_t>(offset, 0)))->second;
}

const Symbol& AtomGraph::SymbolOf(const Relocation& relocation) const {
  if (relocation.symbol >= symbols_.size()) {
    throw FormatError(file_.name(), "a relocation names a missing symbol");
  }
  return symbols_[relocation.symbol];
}

Reference AtomGraph::Resolve(const Section& from, const Relocation& relocation) const {
  const Symbol& symbol = SymbolOf(relocation);
  Reference reference{.type = relocation.type, .atom = AtomOf(symbol), .addend = relocation.addend};
  if (symbol.binding != STB_LOCAL || !reference.atom) {
    reference.symbol = symbol.name;
    return reference;
  }
  reference.addend += static_cast<std::int64_t>(symbol.value);
  if (symbol.type == STT_SECTION) {
    // An x86 instruction counts from its own end, four bytes past the field.
    const bool from_end = file_.machine() == EM_X86_64 && relocation.type == R_X86_64_PC32 &&
                          (from.flags & SHF_EXECINSTR) != 0;
    reference.atom = AtomAt(symbol.section, reference.addend + (from_end ? 4 : 0));
  }
  reference.addend -= static_cast<std::int64_t>(atoms_[*reference.atom].start);
  return reference;
}

}  // namespace kiln::binary
