#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "toolchain/version.h"

// What manylinux and the stable ABIs of Python and Torch allow. The tables are in data/.
namespace kiln::audit {

// Above every real level or version.
inline const toolchain::Version kBeyondAll{{999}};

// The lowest manylinux level, as its glibc version, on which `machine` has the symbol version, such
// as "GLIBCXX_3.4.29". Versions of libraries that manylinux does not cover give the lowest level.
toolchain::Version ManylinuxLevel(std::string_view symbol_version, std::string_view machine);
std::string ManylinuxName(const toolchain::Version& level);  // "manylinux_2_28", or "linux".
// Takes "manylinux_2_28" and "manylinux2014", also with a machine after them.
std::optional<toolchain::Version> ParseManylinux(std::string_view tag);

// The version whose stable ABI first had a symbol; kBeyondAll if it is in none; nullopt if the
// symbol is not theirs.
std::optional<toolchain::Version> PythonAbiSince(std::string_view symbol);
std::optional<toolchain::Version> TorchAbiSince(std::string_view symbol);

}  // namespace kiln::audit
