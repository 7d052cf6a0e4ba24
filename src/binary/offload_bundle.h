#pragma once

#include <string_view>
#include <vector>

#include "base/text.h"
#include "binary/elf.h"

// Clang's offload bundles, in which hipcc keeps one source file's AMD code objects.
namespace kiln::binary {

struct OffloadBundle {
  Strings targets;  // "gfx90a:xnack-", "gfx11-generic", "amdgcnspirv".
};

// Those that follow one another in `bytes`, compressed or not. Throws FormatError.
std::vector<OffloadBundle> ReadOffloadBundles(std::string_view bytes, std::string_view file);
std::vector<OffloadBundle> ReadOffloadBundles(const ElfFile& file);  // Those in .hip_fatbin.

}  // namespace kiln::binary
