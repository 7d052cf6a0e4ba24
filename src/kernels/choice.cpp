#include "kernels/choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "binary/demangle.h"

namespace kiln::kernels {

std::string KernelChoice::Key() const {
  if (!on_demand) return "";
  Hasher hasher;
  for (const std::string& name : listed) hasher.Add(name);
  return "on-demand " + hasher.Finish().Hex();
}

KernelNames ParseKernelList(std::string_view text, const std::string& file) {
  const auto fits_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '$' || c == '.';
  };
  KernelNames names;
  int number = 0;
  for (const std::string& line : SplitLines(text)) {
    ++number;
    const std::string_view name = Trim(std::string_view(line).substr(0, line.find('#')));
    if (!std::ranges::all_of(name, fits_name)) {
      throw InputError(fmt::format("{}:{}: this is not the mangled name of a kernel", file, number),
                       "give one such as _Z5scaleIfEvPT_ on each line; a run with "
                       "TORCHKILN_KERNEL_LOG=FILE writes them");
    }
    if (!name.empty()) names.emplace(name);
  }
  return names;
}

std::string ShortKernelName(std::string_view mangled) {
  constexpr std::size_t kLongest = 160;
  std::string name = binary::Demangle(mangled);
  if (name.starts_with("void ")) name.erase(0, 5);
  if (name.ends_with(')')) {
    for (int depth = 0; !name.empty() && (depth > 0 || name.back() == ')'); name.pop_back()) {
      depth += (name.back() == ')') - (name.back() == '(');
    }
  }
  return name.size() <= kLongest ? name : name.substr(0, kLongest - 3) + "...";
}

}  // namespace kiln::kernels
