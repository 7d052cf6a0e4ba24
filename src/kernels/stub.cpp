#include "kernels/stub.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"

namespace kiln::kernels {
namespace {

constexpr std::string_view kRegisterCall = "__cudaRegisterEntry(";

// A launch waits for its kernel before nvcc's own code runs, which holds the lock of a static
// variable that a forked child would wait for in vain. The stubs only pass their arguments on, and
// optimising a thousand of them would be much of the build.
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
#ifdef __clang__
#define __torchkiln_static static __attribute__((noinline))
#else
#define __torchkiln_static static __attribute__((noinline, optimize("O0")))
#endif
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

// Fat binaries lie one after another, and the second word of each is the size of the rest of it.
constexpr std::string_view kPartsPrelude = R"stub(
static struct { int magic, version; const unsigned long long* data; void* unused; }
  __torchkiln_parts[COUNT];
static void** __torchkiln_handles[COUNT];
static void __torchkiln_register_parts();
static void __torchkiln_unregister_parts() {
  for (int part = 0; part < COUNT; ++part) __cudaUnregisterFatBinary(__torchkiln_handles[part]);
}
static void** __torchkiln_open_part(int part, const unsigned long long* previous) {
  __torchkiln_parts[part].magic = 0x466243b1;
  __torchkiln_parts[part].version = 1;
  __torchkiln_parts[part].data = previous + 2 + previous[1] / 8;
  return __torchkiln_handles[part] = __cudaRegisterFatBinary(&__torchkiln_parts[part]);
}
)stub";

// Replaces each statement `__cudaRegisterEntry(ARGUMENTS)` with what `edit` makes of the kernel's
// name and the arguments.
template <typename Edit>
std::string EditRegistrations(std::string_view stub, Edit edit) {
  std::string text;
  for (std::size_t at = 0; (at = stub.find(kRegisterCall)) != std::string_view::npos;) {
    text += stub.substr(0, at);
    stub.remove_prefix(at + kRegisterCall.size());
    const std::string_view arguments = stub.substr(0, stub.find(';'));
    text += edit(RegisteredName(arguments), std::string(arguments));
    stub.remove_prefix(arguments.size());
  }
  return text.append(stub);
}

std::optional<std::string> WithPrelude(std::string stub, const std::string& prelude) {
  constexpr std::string_view kRuntimeHeader = "#include \"crt/host_runtime.h\"\n";
  const std::size_t header = stub.find(kRuntimeHeader);
  if (header == std::string::npos) return std::nullopt;
  return stub.insert(header + kRuntimeHeader.size(), prelude);
}

}  // namespace

std::optional<std::string> HoldBackKernels(std::string_view stub, const Unit& unit) {
  std::map<std::string_view, bool> is_ready;
  for (const Instance& kernel : unit.kernels) is_ready[kernel.name] = kernel.ready;
  const std::string text =
      EditRegistrations(stub, [&](std::string_view name, const std::string& arguments) {
        const auto held = is_ready.extract(name);
        return std::string(!held           ? kRegisterCall
                           : held.mapped() ? "__torchkiln_ready("
                                           : "__torchkiln_wait(") +
               arguments;
      });
  if (!is_ready.empty() || !Contains(text, "__cudaLaunch(")) return std::nullopt;
  const std::string plain =
      ReplaceAll(text, "static void __device_stub__", "__torchkiln_static void __device_stub__");
  return WithPrelude(ReplaceAll(plain, "__cudaLaunch(", "__torchkiln_launch("),
                     ReplaceAll(kHoldingPrelude, "SECTION", kUnitSection));
}

std::optional<std::string> RegisterInParts(std::string_view stub,
                                           const std::vector<Strings>& parts) {
  std::map<std::string_view, std::size_t> part_of;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (const std::string& name : parts[part]) part_of[name] = part;
  }
  Strings calls(parts.size());
  std::string text =
      EditRegistrations(stub, [&](std::string_view name, const std::string& arguments) {
        const auto moved = part_of.extract(name);
        if (!moved) return std::string(kRegisterCall) + arguments;
        calls[moved.mapped()] +=
            fmt::format("  {}handle{};\n", kRegisterCall, arguments.substr(arguments.find(',')));
        return std::string("(void)0");
      });
  constexpr std::string_view kFirst = "__cudaRegisterBinary(__nv_cudaEntityRegisterCallback);";
  if (!part_of.empty() || !Contains(text, kFirst)) return std::nullopt;
  text = ReplaceAll(text, kFirst, std::string(kFirst) + " __torchkiln_register_parts();");
  text += "static void __torchkiln_register_parts() {\n  void** handle;\n";
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const std::string previous =
        part == 0 ? "fatbinData" : fmt::format("__torchkiln_parts[{}].data", part - 1);
    text += fmt::format(
        "  handle = __torchkiln_open_part({}, {});\n{}  __cudaRegisterFatBinaryEnd(handle);\n",
        part, previous, calls[part]);
  }
  text += "  atexit(__torchkiln_unregister_parts);\n}\n";
  return WithPrelude(text, ReplaceAll(kPartsPrelude, "COUNT", std::to_string(parts.size())));
}

}  // namespace kiln::kernels
