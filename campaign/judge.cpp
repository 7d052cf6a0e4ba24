// campaign_judge flags gcc|clang                   the options that both objects need
// campaign_judge compare PRUNED WHOLE [LIBRARY...]  the host check's differences
// campaign_judge guard PRUNED [LIBRARY...] < lists  the programs that trip the first guard
// A list is a program's tag and its dropped bodies, a line each, and ends in a NUL. Where programs
// share an object, a symbol belongs to the one whose tag it contains.
#include <algorithm>
#include <iostream>

#include "base/files.h"
#include "base/mapped_file.h"
#include "binary/elf.h"
#include "compile/safety/guards.h"
#include "compile/safety/host_check.h"

namespace kiln {
namespace {

bool Defines(const Strings& libraries, std::string_view symbol) {
  return std::ranges::any_of(libraries, [&](const std::string& library) {
    const MappedFile file(library);
    const binary::ElfFile elf(file.bytes(), library);
    return binary::DynamicInfo(elf).FindDefinition(symbol).has_value();
  });
}

Strings TrippedPrograms(const std::string& object, const compile::SymbolTest& is_defined) {
  const Strings undefined = compile::UndefinedSymbols(object);
  Strings tripped;
  for (std::string list; std::getline(std::cin, list, '\0');) {
    const Strings lines = Split(list, '\n');
    const std::set<std::string> dropped(lines.begin() + 1, lines.end());
    const auto trips = [&](const std::string& symbol) {
      return Contains(symbol, lines[0]) && compile::IsDroppedBody(symbol, dropped, is_defined);
    };
    if (std::ranges::any_of(undefined, trips)) tripped.push_back(lines[0]);
  }
  return tripped;
}

Strings Judge(const Strings& words) {
  if (words.at(0) == "flags") return compile::HostCheckFlags(words.at(1) == "clang");
  const bool compares = words[0] == "compare";
  const std::string pruned = ReadFile(words.at(1));
  const std::string whole = compares ? ReadFile(words.at(2)) : "";
  const Strings libraries(words.begin() + (compares ? 3 : 2), words.end());
  const auto is_defined = [&](std::string_view symbol) { return Defines(libraries, symbol); };
  return compares ? compile::CompareHostCode(pruned, whole, is_defined)
                  : TrippedPrograms(pruned, is_defined);
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  for (const std::string& line : kiln::Judge({argv + 1, argv + argc})) std::cout << line << '\n';
}
