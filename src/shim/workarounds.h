#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/request.h"

// Some calls fail although the machine has all that they need: -lcuda without a driver, cudnn.h in
// a wheel, -std=c++14 for a Torch that needs 17. Such a call is made again with amended arguments.
// Only a failure sets this off, so a build that works without it is never changed, and the cure
// depends on nothing but the call and its output.
namespace kiln::shim {

struct Workaround {
  compile::Request request;
  std::string note;  // What was done, for the user.
};

struct WorkaroundSupplies {
  // Folders with an include/ and a lib/ or lib64/. The first is the CUDA toolkit's.
  std::vector<fs::path> cuda_prefixes;
  fs::path folder;  // For mended copies of headers.
};

// `output` is what the failed call printed. The result differs from `failed`, and asking again for
// the same cause gives none.
std::optional<Workaround> FindWorkaround(const compile::Request& failed, std::string_view output,
                                         const WorkaroundSupplies& supplies);

}  // namespace kiln::shim
