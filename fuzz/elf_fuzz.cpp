#include "binary/demangle.h"
#include "binary/elf.h"
#include "binary/fatbin.h"
#include "binary/offload_bundle.h"
#include "fuzz.h"

void Fuzz(std::string_view input) {
  namespace binary = kiln::binary;
  const binary::ElfFile file(input, "input");
  const binary::DynamicInfo dynamic(file);
  for (const binary::Symbol& symbol : file.DynamicSymbols()) {
    dynamic.FindDefinition(symbol.name, symbol.version);
    binary::QualifiedName(binary::Demangle(symbol.name));
  }
  file.Symbols();
  for (const binary::Section& section : file.sections()) file.Relocations(section);
  binary::ReadFatbins(file);
  binary::ReadOffloadBundles(file);
}
