#pragma once

#include <map>
#include <string>
#include <string_view>

// The cures for well-known failures. They are data: see data/advice.toml.
namespace kiln::toolchain {

// What the caller knows besides the output, for entries that need it:
//   "build-script"      the output is that of a project's script
//   "sandbox"           which ran confined
//   "no-network"        and without a network
//   "empty-submodules"  the folders of the project's git submodules that are empty, as a list
using AdviceFacts = std::map<std::string, std::string>;

// For the output of a compiler, a linker, a script or an import. A line for each cure that applies,
// up to three; "" if none does.
std::string AdviceFor(std::string_view output, const AdviceFacts& facts = {});

}  // namespace kiln::toolchain
