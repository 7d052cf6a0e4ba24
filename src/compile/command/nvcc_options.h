#pragma once

#include <string>
#include <string_view>

namespace kiln::compile {

// A line of data/nvcc_options.txt.
struct NvccOption {
  std::string name;  // The short one.
  bool takes_value = false;
  bool needs_whole_nvcc = false;
};

// By its short or its long name. Null if nvcc has none such.
const NvccOption* FindNvccOption(std::string_view name);

}  // namespace kiln::compile
