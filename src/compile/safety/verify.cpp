#include "compile/safety/verify.h"

#include <algorithm>
#include <map>
#include <set>

#include "binary/demangle.h"
#include "binary/elf.h"

namespace kiln::compile {
namespace {

using NameList = std::set<std::string>;

struct ObjectFacts {
  std::map<std::string_view, std::string_view> gpu_code;  // By section.
  NameList strong;
  NameList undefined;
  NameList initialisers;
};

// Whether a variable lives at namespace or class scope and so is set up before main. Those that
// are filled in then are in .bss, and those shared among objects have a guard.
bool IsInitialisedAtLoad(const binary::Symbol& symbol, const binary::ElfFile& file) {
  if (symbol.type != STT_OBJECT || symbol.section == 0) return false;
  if (symbol.name.starts_with("_ZGV")) return !symbol.name.starts_with("_ZGVZ");
  return symbol.binding == STB_LOCAL && symbol.name.starts_with("_Z") &&
         !symbol.name.starts_with("_ZZ") && file.sections()[symbol.section].type == SHT_NOBITS;
}

ObjectFacts FactsOf(std::string_view object) {
  const binary::ElfFile file(object, "an object");
  ObjectFacts facts;
  for (const binary::Section& section : file.sections()) {
    if (Contains(section.name, "fatbin")) facts.gpu_code[section.name] = section.bytes;
    if (section.type == SHT_INIT_ARRAY || section.type == SHT_FINI_ARRAY) {
      facts.initialisers.insert(std::to_string(section.size / 8) + " in " +
                                std::string(section.name));
    }
  }
  for (const binary::Symbol& symbol : file.Symbols()) {
    const std::string name(symbol.name);
    if (!symbol.defined) {
      facts.undefined.insert(name);
    } else if (symbol.binding == STB_GLOBAL) {
      facts.strong.insert(name);
    } else if (IsInitialisedAtLoad(symbol, file)) {
      facts.initialisers.insert(name);
    }
  }
  return facts;
}

void Compare(const NameList& pruned, const NameList& plain, const std::string& what,
             Strings& differences) {
  for (const std::string& name : plain) {
    if (!pruned.contains(name)) differences.push_back(what + " lost: " + binary::Demangle(name));
  }
  for (const std::string& name : pruned) {
    if (!plain.contains(name)) differences.push_back(what + " gained: " + binary::Demangle(name));
  }
}

}  // namespace

Strings CompareObjects(std::string_view pruned, std::string_view plain,
                       const SymbolTest& target_defines) {
  if (pruned == plain) return {};
  const ObjectFacts ours = FactsOf(pruned);
  const ObjectFacts theirs = FactsOf(plain);
  Strings differences;
  if (ours.gpu_code != theirs.gpu_code) differences.emplace_back("the GPU code is not the same");
  Compare(ours.strong, theirs.strong, "symbol", differences);
  Compare(ours.initialisers, theirs.initialisers, "static initialiser", differences);
  for (const std::string& name : ours.undefined) {
    if (!theirs.undefined.contains(name) && !target_defines(name)) {
      differences.push_back("new undefined symbol: " + binary::Demangle(name));
    }
  }
  return differences;
}

}  // namespace kiln::compile
