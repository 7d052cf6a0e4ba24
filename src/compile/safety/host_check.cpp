// Symbols that other objects can see are matched by name. Local ones cannot be: compilers number
// lambdas, literals and unnamed types from the top of the text, so `.LC7` or `main::$_3` in the
// whole text may be `.LC2` or `main::$_0` in the pruned one. They are matched by where they are
// referred to. If `f` has the same bytes in both objects and refers to something local at offset
// 12, those two things must be the same in turn, and so on through all that `f` reaches.
#include "compile/safety/host_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "binary/atoms.h"
#include "binary/demangle.h"

namespace kiln::compile {
namespace {

using binary::Atom;
using binary::Demangle;
using binary::Reference;

// Whether a linker keeps it although nothing refers to it: the lists of initialisers, assembly
// outside functions, and sections that the source names itself, as registries do.
bool IsKeptUnreferenced(const binary::Section& section) {
  for (const char* ordinary : {".text.", ".rodata", ".data", ".bss", ".tdata", ".tbss", ".ldata",
                               ".lrodata", ".lbss", ".gcc_except_table", ".note", ".sframe"}) {
    if (section.name.starts_with(ordinary)) return false;
  }
  return section.size != 0;
}

struct HostObject {
  HostObject(std::string_view bytes, const char* name) : file(bytes, name), graph(file) {
    for (const binary::Symbol& symbol : graph.symbols()) {
      if (symbol.binding == STB_LOCAL) continue;
      if (symbol.defined) {
        defined[symbol.name] = &symbol;
      } else {
        undefined.insert(symbol.name);
      }
    }
    for (std::size_t index = 0; index < graph.atoms().size(); ++index) {
      const Atom& atom = graph.atoms()[index];
      if (IsKeptUnreferenced(*atom.section)) kept[atom.section->name].push_back(index);
      for (const Reference& reference : atom.references) {
        const std::uint32_t group = reference.atom ? graph.atoms()[*reference.atom].group : 0;
        if (group != atom.group) referenced_groups.insert(group);
      }
    }
  }

  // An inline function is there because something calls it, and goes when its callers do. One that
  // nothing here refers to is there for other objects, as an explicit instantiation is.
  bool IsForOthers(const binary::Symbol& symbol) const {
    const std::optional<std::size_t> index = graph.AtomOf(symbol);
    if (symbol.binding == STB_GLOBAL || !index) return true;
    const Atom& atom = graph.atoms()[*index];
    if ((atom.section->flags & SHF_GROUP) == 0) return true;
    return atom.IsCode() && !referenced_groups.contains(atom.group);
  }

  std::string NameOf(const Reference& reference) const {
    return Demangle(reference.symbol.empty() && reference.atom ? graph.atoms()[*reference.atom].name
                                                               : reference.symbol);
  }

  const binary::ElfFile file;
  const binary::AtomGraph graph;
  std::map<std::string_view, const binary::Symbol*> defined;
  std::set<std::string_view> undefined;
  std::map<std::string_view, std::vector<std::size_t>> kept;  // By section.
  std::set<std::uint32_t> referenced_groups;
};

std::string WithoutDigits(std::string_view text) {
  std::string letters(text);
  std::erase_if(letters, [](unsigned char c) { return std::isdigit(c) != 0; });
  return letters;
}

bool HaveSameBytes(const Atom& a, const Atom& b) {
  if (Contains(a.section->name, "fatbin")) return a.section->name == b.section->name;
  // What typeid calls a lambda or an unnamed type holds its number.
  const bool is_numbered = Contains(a.name, "$_") || Contains(a.name, "._anon_");
  if (is_numbered && a.name.starts_with("_ZTS")) {
    return WithoutDigits(a.bytes) == WithoutDigits(b.bytes);
  }
  return a.size == b.size && a.bytes == b.bytes;
}

bool ReferAlike(const Reference& a, const Reference& b) {
  return a.offset == b.offset && a.type == b.type && a.symbol == b.symbol && a.addend == b.addend;
}

class HostComparison {
 public:
  HostComparison(std::string_view pruned, std::string_view whole)
      : pruned_(pruned, "the pruned object"), whole_(whole, "the unpruned object") {}

  Strings Run(const std::function<bool(std::string_view)>& defined_elsewhere) {
    CompareDefinitions();
    CompareKeptSections();
    CompareSymbols(defined_elsewhere);
    return std::move(differences_);
  }

 private:
  struct Pair {
    std::size_t pruned;
    std::size_t whole;
    std::string_view name;  // Of the nearest thing that has one.
  };

  // In the order of the text.
  void CompareDefinitions() {
    std::multimap<std::size_t, std::size_t> pairs;
    for (const auto& [name, theirs] : whole_.defined) {
      const auto found = pruned_.defined.find(name);
      if (found == pruned_.defined.end()) continue;
      const binary::Symbol& ours = *found->second;
      if (ours.binding != theirs->binding || ours.visibility != theirs->visibility) {
        differences_.push_back(Demangle(name) + " has another linkage or visibility");
      }
      const auto a = pruned_.graph.AtomOf(ours);
      const auto b = whole_.graph.AtomOf(*theirs);
      if (a && b) pairs.emplace(*b, *a);
    }
    for (const auto& [whole, pruned] : pairs) CompareFrom({pruned, whole, "unnamed data"});
  }

  void CompareKeptSections() {
    auto names = whole_.kept;
    names.insert(pruned_.kept.begin(), pruned_.kept.end());
    for (const auto& [name, unused] : names) {
      const std::vector<std::size_t>& ours = pruned_.kept[name];
      const std::vector<std::size_t>& theirs = whole_.kept[name];
      for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
        CompareFrom({ours[i], theirs[i], name});
      }
      if (ours.size() == theirs.size()) continue;
      const bool lost = ours.size() < theirs.size();
      const HostObject& longer = lost ? whole_ : pruned_;
      const Atom& atom = longer.graph.atoms()[(lost ? theirs : ours).back()];
      differences_.push_back(fmt::format(
          "{} {} {}", atom.section->type == SHT_INIT_ARRAY ? "the static initialiser" : name,
          atom.references.empty() ? Demangle(atom.name) : longer.NameOf(atom.references[0]),
          lost ? "is lost" : "is new"));
    }
  }

  void CompareSymbols(const std::function<bool(std::string_view)>& defined_elsewhere) {
    for (const auto& [name, symbol] : whole_.defined) {
      if (!pruned_.defined.contains(name) && whole_.IsForOthers(*symbol)) {
        differences_.push_back("the definition of " + Demangle(name) + " is lost");
      }
    }
    for (const auto& [name, symbol] : pruned_.defined) {
      if (!whole_.defined.contains(name) && symbol->binding == STB_GLOBAL) {
        differences_.push_back("the definition of " + Demangle(name) + " is new");
      }
    }
    for (const std::string_view name : pruned_.undefined) {
      if (name == "_GLOBAL_OFFSET_TABLE_") continue;  // The linker defines it.
      if (!whole_.undefined.contains(name) && !(defined_elsewhere && defined_elsewhere(name))) {
        differences_.push_back(Demangle(name) + " is left undefined");
      }
    }
  }

  void CompareFrom(const Pair& root) {
    for (std::vector<Pair> waiting = {root}; !waiting.empty();) {
      Pair pair = waiting.back();
      waiting.pop_back();
      if (!compared_.emplace(pair.pruned, pair.whole).second) continue;
      const Atom& ours = pruned_.graph.atoms()[pair.pruned];
      const Atom& theirs = whole_.graph.atoms()[pair.whole];
      if (!theirs.name.empty() && !IsTable(theirs)) pair.name = theirs.name;
      if (RegistersParts(ours)) continue;
      if (!AreAlike(ours, theirs) || !IsOneToOne(pair, theirs)) {
        differences_.push_back(Demangle(pair.name) + " differs" + Explain(ours, theirs));
        continue;
      }
      for (std::size_t i = 0; i < ours.references.size(); ++i) {
        const Reference& a = ours.references[i];
        const Reference& b = theirs.references[i];
        if (a.symbol.empty() && a.atom && b.atom) waiting.push_back({*a.atom, *b.atom, pair.name});
      }
      for (std::size_t i = 0; i < ours.exception_tables.size(); ++i) {
        waiting.push_back({ours.exception_tables[i], theirs.exception_tables[i], pair.name});
      }
    }
  }

  // A source in parts registers the same kernels in another way: see kernels/stub.h.
  bool RegistersParts(const Atom& atom) const {
    return Contains(atom.name, "cudaRegisterAll") &&
           std::ranges::any_of(atom.references, [&](const Reference& reference) {
             return Contains(pruned_.NameOf(reference), "__torchkiln_register_parts");
           });
  }

  static bool IsTable(const Atom& atom) { return atom.name.starts_with("GCC_except_table"); }

  static bool AreAlike(const Atom& a, const Atom& b) {
    return HaveSameBytes(a, b) && a.exception_tables.size() == b.exception_tables.size() &&
           std::ranges::equal(a.references, b.references, ReferAlike);
  }

  // Two variables that start out equal are still two.
  bool IsOneToOne(const Pair& pair, const Atom& atom) {
    if ((atom.section->flags & SHF_WRITE) == 0 || atom.name.empty()) return true;
    return variables_[0].insert(pair.pruned).second && variables_[1].insert(pair.whole).second;
  }

  std::string Explain(const Atom& ours, const Atom& theirs) const {
    for (std::size_t i = 0; i < theirs.references.size(); ++i) {
      const std::string wanted = whole_.NameOf(theirs.references[i]);
      const std::string got = i < ours.references.size() ? pruned_.NameOf(ours.references[i]) : "";
      if (wanted.empty() || WithoutDigits(wanted) == WithoutDigits(got)) continue;
      return got.empty() ? ": it does not refer to " + wanted
                         : fmt::format(": it refers to {} in place of {}", got, wanted);
    }
    return "";
  }

  HostObject pruned_;
  HostObject whole_;
  std::set<std::pair<std::size_t, std::size_t>> compared_;
  std::set<std::size_t> variables_[2];
  Strings differences_;
};

}  // namespace

Strings HostCheckFlags(bool is_clang) {
  // Without -fnon-call-exceptions, GCC leaves out the cleanups around a call once it has seen that
  // the callee's body cannot throw. -L keeps the labels that tell one constant from the next.
  Strings flags = {"-O0", "-g0", "-w", "-ffunction-sections", "-fdata-sections", "-Wa,-L"};
  if (!is_clang) flags.insert(flags.end(), {"-fnon-call-exceptions", "-fmerge-constants"});
  return flags;
}

Strings CompareHostCode(std::string_view pruned, std::string_view whole,
                        const std::function<bool(std::string_view)>& defined_elsewhere) {
  return HostComparison(pruned, whole).Run(defined_elsewhere);
}

}  // namespace kiln::compile
