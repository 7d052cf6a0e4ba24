#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "toolchain/python.h"

namespace kiln::toolchain {

// Those that have a toolchain and a driver in compile/drivers. The others can only be planned.
enum class Backend { kCpu, kCuda, kRocm };

// A row of the table of backends. What does not apply is empty.
struct BackendInfo {
  std::string_view name;
  std::optional<Backend> buildable;
  Version Torch::*torch_version = nullptr;  // Empty in a Torch that was built without it.
  const char* root_variable = "";           // Tells build scripts where the toolkit is.
  const char* arch_variable = "";           // Tells them the architectures.
  std::string_view arch_example;
  Strings kernel_defines;  // What the sources of a Hub kernel expect.
};

const std::vector<BackendInfo>& Backends();  // Sorted by name.
Strings BackendNames();
const BackendInfo* FindBackend(std::string_view name);  // Null if there is no such row.
const BackendInfo& InfoOf(Backend backend);

std::string_view BackendName(Backend backend);
Backend ParseBackend(std::string_view name);   // Throws InputError unless it is buildable.
Backend DefaultBackend(const Python& python);  // The one its Torch was built for; else cpu.

}  // namespace kiln::toolchain
