#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "kernels/guard.h"

// Takes apart the PTX that cicc makes of a guarded text.
namespace kiln::kernels {

// Something at the top level, with the comments and blank lines before it.
struct PtxItem {
  enum Kind { kOther, kVariable, kKernel, kFunction };  // Shared memory is kOther.
  Kind kind = kOther;
  std::string_view name;
  std::string_view text;
  std::string_view body;  // Of a function, or a variable's initialiser. Empty if it has none.
};

// The items' texts add up to `ptx`.
std::vector<PtxItem> OutlinePtx(std::string_view ptx);

// Calls `visit` with each word, string and punctuator, outside comments.
void VisitPtxTokens(std::string_view ptx, const std::function<void(std::string_view)>& visit);

// The kernels whose bodies were left out, by mangled name.
std::map<std::string, KernelId> Placeholders(std::string_view ptx);
// The mangled names of the others, in their order.
Strings CompiledKernels(std::string_view ptx);
// So that no launch can ever reach one.
std::string WithoutPlaceholders(std::string_view ptx);

// "13.0.88", from the comment at the top.
std::string CompilerVersion(std::string_view ptx);

// The same for "compute_80", if it has no code and no initial values, and so nothing that an
// architecture could change. Otherwise "".
std::string RetargetEmptyPtx(std::string_view ptx, std::string_view arch);

}  // namespace kiln::kernels
