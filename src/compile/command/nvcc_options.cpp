#include "compile/command/nvcc_options.h"

#include <algorithm>
#include <map>

#include "base/embedded.h"
#include "base/text.h"

namespace kiln::compile {

const NvccOption* FindNvccOption(std::string_view name) {
  static const auto options = [] {
    std::map<std::string, NvccOption, std::less<>> by_name;
    for (const std::string& line : SplitLines(Embedded("compile/command/data/nvcc_options.txt"))) {
      if (!line.starts_with('-')) continue;
      const Strings words = SplitAny(line);
      by_name[words[0]] = by_name[words[1]] = {words[0], std::ranges::count(words, "value") != 0,
                                               std::ranges::count(words, "whole") != 0};
    }
    return by_name;
  }();
  const auto found = options.find(name);
  return found == options.end() ? nullptr : &found->second;
}

}  // namespace kiln::compile
