#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace kiln::compile {

struct DepfileRequest {
  std::string path;
  Strings targets;  // Already quoted for make.
  bool system_headers = true;
  bool phony_targets = false;
  bool nvcc_layout = false;
};

std::string QuoteForMake(std::string_view path);

// The files after the colon of a rule with one plain target.
Strings FilesInDepfile(std::string_view text);

// The make rule that the compiler would have written. `files` begins with the source.
std::string FormatDepfile(const DepfileRequest& request, const Strings& files);

}  // namespace kiln::compile
