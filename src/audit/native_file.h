#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/libraries.h"
#include "base/files.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "binary/elf.h"
#include "binary/macho.h"

namespace kiln::audit {

// A parsed ELF or Mach-O file, or a bare fat binary.
class NativeFile {
 public:
  // Throws FormatError.
  NativeFile(std::string name, fs::path path, MappedFile content);
  // Needs only the first 8 bytes.
  static bool Recognises(std::string_view bytes);

  std::string name;  // For findings: relative to what is audited.
  fs::path path;     // Where it is, or would be once its wheel is installed.
  MappedFile content;
  std::optional<binary::ElfFile> elf;
  std::optional<binary::DynamicInfo> dynamic;  // Set whenever `elf` is.
  std::vector<binary::MachO> macho;

  std::string FileName() const { return path.filename(); }
  bool IsLinkedElf() const { return dynamic && !dynamic->entries.empty(); }
  bool IsProgram() const;
  // Whether `import` can load it: it has the entry point that its name calls for.
  bool IsPythonModule() const;
  // A Python module or a library that links Torch, as opposed to a helper or a plug-in.
  bool IsExtension() const {
    return !IsProgram() && (IsPythonModule() || Needs(LibraryKind::kTorch));
  }
  // Only for a library, which must be allowed to change the stack of a running process.
  bool AsksForExecutableStack() const {
    return IsLinkedElf() && elf->executable_stack_flag() && !IsProgram();
  }
  bool Needs(LibraryKind kind) const;
  std::vector<std::string_view> Needed() const;
  // The entries of its RUNPATH or else RPATH, as they are written.
  Strings SearchPath() const;
  // Where one of them leads, going by names alone.
  fs::path FolderOfEntry(std::string_view entry) const { return Absolute(WithOrigin(entry)); }
  std::string WithOrigin(std::string_view text) const;  // With $ORIGIN filled in.
  std::vector<binary::Symbol> Undefined() const;        // For Mach-O only the names are set.
};

}  // namespace kiln::audit
