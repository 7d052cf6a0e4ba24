#include "kernels/stub.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"

namespace kiln::kernels {
namespace {

constexpr std::string_view kRegisterCall = "__cudaRegisterEntry(";

// A launch waits for its kernel before nvcc's own code runs, which holds the lock of a static
// variable that a forked child would wait for in vain.
constexpr std::string_view kHoldingPrelude = R"stub(
asm(".pushsection SECTION, \"a\"\n.balign 8\n__torchkiln_unit:\n.popsection");
#pragma GCC visibility push(hidden)
extern "C" const char __torchkiln_unit[];
extern "C" void __torchkiln_hold_1(void**, const char*, const void*, const char*, int);
extern "C" void __torchkiln_launch_1(const void*);
#pragma GCC visibility pop
#define __torchkiln_hold(function, name, registered) { static void* __storage[16]; \
  __torchkiln_hold_1(__storage, __torchkiln_unit, (const char*)function, #name, registered); }
#define __torchkiln_wait(handle, function, name, bound) __torchkiln_hold(function, name, 0)
#define __torchkiln_ready(handle, function, name, bound) \
  __cudaRegisterEntry (handle, function, name, bound); __torchkiln_hold(function, name, 1)
#define __torchkiln_first(function, ...) function
#define __torchkiln_launch(...) \
  { __torchkiln_launch_1(__torchkiln_first(__VA_ARGS__, 0)); __cudaLaunch(__VA_ARGS__) }
)stub";

// The NAME in `handle, (function), NAME, (bound))`.
std::string_view RegisteredName(std::string_view arguments) {
  std::size_t at = 0;
  for (int depth = 0, commas = 0; at < arguments.size() && commas < 2; ++at) {
    depth += (arguments[at] == '(') - (arguments[at] == ')');
    commas += arguments[at] == ',' && depth == 0;
  }
  return Trim(arguments.substr(at, arguments.find(',', at) - at));
}

}  // namespace

std::optional<std::string> HoldBackKernels(std::string_view stub, const Unit& unit) {
  std::map<std::string_view, bool> is_ready;
  for (const Instance& kernel : unit.kernels) is_ready[kernel.name] = kernel.ready;
  std::string text;
  for (std::size_t at = 0; (at = stub.find(kRegisterCall)) != std::string_view::npos;) {
    text += stub.substr(0, at);
    stub.remove_prefix(at + kRegisterCall.size());
    const auto held = is_ready.extract(RegisteredName(stub));
    text += !held ? kRegisterCall : held.mapped() ? "__torchkiln_ready(" : "__torchkiln_wait(";
  }
  text += stub;
  constexpr std::string_view kRuntimeHeader = "#include \"crt/host_runtime.h\"\n";
  const std::size_t header = text.find(kRuntimeHeader);
  if (!is_ready.empty() || header == std::string::npos || !Contains(text, "__cudaLaunch(")) {
    return std::nullopt;
  }
  return ReplaceAll(text, "__cudaLaunch(", "__torchkiln_launch(")
      .insert(header + kRuntimeHeader.size(), ReplaceAll(kHoldingPrelude, "SECTION", kUnitSection));
}

}  // namespace kiln::kernels
