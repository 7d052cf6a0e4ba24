#include "audit/native_file.h"

#include <algorithm>

#include "base/text.h"
#include "binary/fatbin.h"

namespace kiln::audit {

NativeFile::NativeFile(std::string name, fs::path path, MappedFile content)
    : name(std::move(name)), path(std::move(path)), content(std::move(content)) {
  const std::string_view bytes = this->content.bytes();
  if (binary::IsMachO(bytes)) {
    macho = binary::ReadMachO(bytes, this->name);
  } else if (!binary::IsFatbin(bytes)) {
    dynamic.emplace(elf.emplace(bytes, this->name));
  }
}

bool NativeFile::Recognises(std::string_view bytes) {
  return binary::IsElf(bytes) || binary::IsMachO(bytes) || binary::IsFatbin(bytes);
}

bool NativeFile::IsProgram() const {
  if (!elf) return false;
  return elf->type() == ET_EXEC || (dynamic->Value(DT_FLAGS_1).value_or(0) & DF_1_PIE) != 0 ||
         (elf->FindSection(".interp") != nullptr && !Contains(FileName(), ".so"));
}

bool NativeFile::IsPythonModule() const {
  const std::string file = FileName();
  if (!file.ends_with(".so")) return false;
  if (!dynamic) return !macho.empty();
  std::string module = file.substr(0, file.find('.'));
  if (module == "__init__") module = path.parent_path().filename();
  return dynamic->FindDefinition("PyInit_" + module) ||
         dynamic->FindDefinition("PyModExport_" + module);
}

std::vector<std::string_view> NativeFile::Needed() const {
  if (dynamic) return dynamic->needed;
  return macho.empty() ? std::vector<std::string_view>() : macho[0].needed;
}

bool NativeFile::Needs(LibraryKind kind) const {
  return std::ranges::count(Needed(), kind, KindOfLibrary) != 0;
}

Strings NativeFile::SearchPath() const {
  if (!macho.empty()) return {macho[0].rpaths.begin(), macho[0].rpaths.end()};
  if (!dynamic) return {};
  const std::string_view list = dynamic->runpath.value_or(dynamic->rpath.value_or(""));
  return list.empty() ? Strings() : Split(list, ':');
}

std::string NativeFile::WithOrigin(std::string_view text) const {
  return ReplaceAll(ReplaceAll(text, "${ORIGIN}", "$ORIGIN"), "$ORIGIN",
                    path.parent_path().native());
}

std::vector<binary::Symbol> NativeFile::Undefined() const {
  std::vector<binary::Symbol> symbols;
  for (std::uint32_t index = 1; dynamic && index < dynamic->symbol_count(); ++index) {
    const binary::Symbol symbol = dynamic->SymbolAt(index);
    if (!symbol.defined && !symbol.name.empty()) symbols.push_back(symbol);
  }
  for (const binary::MachO& part : macho) {
    for (const std::string_view symbol : part.undefined) symbols.push_back({.name = symbol});
  }
  return symbols;
}

}  // namespace kiln::audit
