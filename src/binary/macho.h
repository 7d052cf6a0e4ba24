#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::binary {

// One processor's part of a Mach-O file. Every string_view points into the caller's bytes.
struct MachO {
  std::string machine;  // "arm64", "x86_64"
  bool is_object = false;
  // The oldest macOS that it runs on: major << 16 | minor << 8 | patch, or 0 if it does not say.
  std::uint32_t minimum_macos = 0;
  std::string_view install_name;
  std::vector<std::string_view> needed;  // Without those that are linked weakly.
  std::vector<std::string_view> rpaths;
  std::vector<std::string_view> undefined;  // Without the leading underscore.
};

// Needs only the first 8 bytes.
bool IsMachO(std::string_view bytes);
// One for a plain file, several for a universal one. Throws FormatError.
std::vector<MachO> ReadMachO(std::string_view bytes, std::string_view file);

}  // namespace kiln::binary
