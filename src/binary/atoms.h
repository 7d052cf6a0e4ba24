#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "binary/elf.h"

// An object file as a linker that collects garbage sees it: a graph of atoms, each a function, a
// variable, a constant or a table, joined by relocations. Nothing in it depends on where an atom
// lies in the file, or on the numbers in local labels.
//
// It is exact for an object built with -ffunction-sections -fdata-sections -Wa,-L. Without those,
// an atom may hold several things.
namespace kiln::binary {

struct Reference {
  std::uint64_t offset = 0;  // In the atom that refers.
  std::uint32_t type = 0;
  std::string_view symbol;          // Empty if the target is local to the object.
  std::optional<std::size_t> atom;  // If the object holds the target.
  std::int64_t addend = 0;          // From `symbol`, or else from the start of `atom`.
};

struct Atom {
  const Section* section = nullptr;
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::string_view bytes;
  std::string_view name;    // Of a function or variable in it, if it has one.
  std::uint32_t group = 0;  // Atoms of one group are kept or discarded together.
  std::vector<Reference> references;
  std::vector<std::size_t> exception_tables;

  bool IsCode() const { return (section->flags & SHF_EXECINSTR) != 0; }
};

// Valid as long as `file` is.
class AtomGraph {
 public:
  explicit AtomGraph(const ElfFile& file);

  const std::vector<Atom>& atoms() const { return atoms_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  std::optional<std::size_t> AtomOf(const Symbol& symbol) const;

 private:
  void AddAtoms(const Section& section, const std::map<std::uint64_t, std::uint64_t>& sizes);
  void ReadGroups();
  void AddExceptionTables(const Section& frames);
  std::optional<std::size_t> AtomAt(std::uint32_t section, std::int64_t offset) const;
  Reference Resolve(const Section& from, const Relocation& relocation) const;
  const Symbol& SymbolOf(const Relocation& relocation) const;

  const ElfFile& file_;
  std::vector<Symbol> symbols_;
  std::vector<Atom> atoms_;
  std::vector<std::map<std::int64_t, std::size_t>> by_start_;  // For each section.
};

}  // namespace kiln::binary
