#pragma once

#include <string>
#include <string_view>

// What a shared library is, going by its file name.
namespace kiln::audit {

enum class LibraryKind {
  kOther,
  kSystem,  // Every manylinux system has it.
  kPython,
  kTorch,
  kDriver,  // Installed with NVIDIA's kernel driver, and only right for that one.
  kCuda,    // Of the CUDA toolkit, or NVIDIA's libraries on top of it.
  kRocm,
};

// Sees through the renaming of bundled copies.
LibraryKind KindOfLibrary(std::string_view name);
// The name before it was bundled: "libcuda-1a2b3c4d.so.1" gives "libcuda.so.1".
std::string OriginalLibraryName(std::string_view name);
// "libcudart.so.13" gives "libcudart".
std::string LibraryStem(std::string_view name);

// Whether a symbol's name marks it as theirs. Vtables and type information count.
bool IsTorchSymbol(std::string_view symbol);
bool IsPythonSymbol(std::string_view symbol);
bool IsDriverSymbol(std::string_view symbol);

// The leading names in a mangled symbol, which all overloads share: "3c104cuda9SetDevice" in
// "_ZN3c104cuda9SetDeviceEa". Empty for C symbols and those of namespace std.
std::string_view MangledScope(std::string_view symbol);

inline bool IsMacosSystemPath(std::string_view path) {
  return path.starts_with("/usr/lib/") || path.starts_with("/System/");
}

}  // namespace kiln::audit
