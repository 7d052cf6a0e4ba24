#pragma once

#include <set>
#include <string>
#include <string_view>

namespace kiln::kernels {

using KernelNames = std::set<std::string, std::less<>>;

// What --kernels asks for.
struct KernelChoice {
  bool on_demand = false;
  KernelNames listed;  // Those to compile now all the same.

  std::string Key() const;  // Empty for `all`.
};

// One mangled name to a line, as TORCHKILN_KERNEL_LOG writes them, with blank lines and `#`
// comments. Throws InputError, which names `file` and the line.
KernelNames ParseKernelList(std::string_view text, const std::string& file);

// "ns::scale<float, 4>", cut to fit in a line.
std::string ShortKernelName(std::string_view mangled);

}  // namespace kiln::kernels
