#include "compile/safety/guards.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/text.h"
#include "binary/demangle.h"
#include "binary/elf.h"
#include "prune/prune.h"

namespace kiln::compile {
namespace {

constexpr auto kNone = std::string_view::npos;
constexpr std::string_view kTrap = "__kiln_missing_kernel";

// What the pruner may have called the function: "a::b::f" gives "b::f", and "f" gives "::f".
Strings NamesInScope(const std::string& demangled) {
  std::string name =
      ReplaceAll("::" + binary::QualifiedName(demangled), "::(anonymous namespace)", "");
  Strings own;
  const std::size_t keyword = name.rfind("::operator");
  const std::string sign = keyword == kNone ? "x" : name.substr(keyword + 10);
  std::size_t last = name.rfind("::");
  if (!sign.empty() && std::isalnum(static_cast<unsigned char>(sign[0])) == 0 && sign[0] != '_') {
    last = keyword;
    if (sign[0] == ' ' || sign[0] == '"') own.emplace_back("operator");
    // Template arguments follow without a break, as in `operator==<int>`.
    for (std::size_t size = 1; size <= 3; ++size) own.push_back("operator " + sign.substr(0, size));
  } else {
    own.push_back(name.substr(last + 2));
  }
  name.resize(last);
  const std::string scope = name.empty() ? "" : name.substr(name.rfind("::") + 2);
  Strings names;
  for (const std::string& function : own) {
    names.push_back(scope + "::" + function);
    // The demangler shortens std::basic_ostream<char> and its like.
    if (name == "::std::" + scope) names.push_back("basic_" + names.back());
  }
  return names;
}

// The NAME in each __cudaRegisterEntry(handle, (function), NAME, (bound)).
Strings RegisteredKernels(std::string_view stub) {
  constexpr std::string_view kCall = "__cudaRegisterEntry(";
  Strings names;
  for (std::size_t at = 0; (at = stub.find(kCall, at)) != kNone;) {
    at += kCall.size();
    for (int depth = 0, commas = 0; at < stub.size() && commas < 2; ++at) {
      depth += (stub[at] == '(') - (stub[at] == ')');
      commas += stub[at] == ',' && depth == 0;
    }
    names.emplace_back(Trim(stub.substr(at, stub.find(',', at) - at)));
  }
  return names;
}

std::set<std::string_view> Entries(std::string_view ptx) {
  constexpr std::string_view kEntry = ".entry ";
  std::set<std::string_view> names;
  for (std::size_t at = 0; (at = ptx.find(kEntry, at)) != kNone;) {
    at += kEntry.size();
    names.insert(ptx.substr(at, ptx.find_first_of("( \n", at) - at));
  }
  return names;
}

}  // namespace

Strings UndefinedSymbols(std::string_view object) {
  Strings names;
  for (const binary::Symbol& symbol : binary::ElfFile(object, "an object").Symbols()) {
    if (!symbol.defined && !symbol.name.empty()) names.emplace_back(symbol.name);
  }
  return names;
}

bool IsDroppedBody(std::string_view symbol, const std::set<std::string>& dropped_bodies,
                   const SymbolTest& target_defines) {
  if (Contains(symbol, prune::kDroppedBodyTrap)) return true;
  const std::string demangled = binary::Demangle(symbol);
  // An instance of a function template would begin with its return type.
  const bool is_plain = demangled.starts_with(binary::QualifiedName(demangled) + "(");
  const auto is_listed = [&](const std::string& name) {
    return dropped_bodies.contains(name) ||
           (!is_plain && dropped_bodies.contains("template " + name));
  };
  return std::ranges::any_of(NamesInScope(demangled), is_listed) && !target_defines(symbol);
}

std::string FindMissingBody(std::string_view object, const std::set<std::string>& dropped_bodies,
                            const SymbolTest& target_defines) {
  for (const std::string& symbol : UndefinedSymbols(object)) {
    if (IsDroppedBody(symbol, dropped_bodies, target_defines)) {
      return "it needs the body of " + binary::Demangle(symbol);
    }
  }
  return "";
}

std::optional<std::string> TrapMissingKernels(std::string_view host_source) {
  constexpr std::string_view kStandIn = "{ ::cudaLaunchKernel(0, 0, 0, 0, 0, 0);}";
  if (!Contains(host_source, kStandIn)) {
    const bool has_definition = Contains(host_source, "{__wrapper__device_stub_");
    return has_definition ? std::nullopt : std::optional(std::string(host_source));
  }
  const std::string call = std::string(kTrap) + "();";
  return ReplaceAll(host_source, kStandIn, "{ extern void " + call + " " + call + " }");
}

std::string FindMissingKernel(std::string_view object, std::string_view stub,
                              const std::vector<std::string_view>& ptx) {
  for (const std::string& symbol : UndefinedSymbols(object)) {
    if (Contains(symbol, kTrap) || Contains(symbol, "__device_stub__")) {
      return "its host code launches a kernel that the GPU code lacks";
    }
  }
  const Strings kernels = RegisteredKernels(stub);
  for (const std::string_view code : ptx) {
    if (Contains(code, prune::kDroppedBodyTrap))
      return "its GPU code calls a function whose body was dropped";
    const std::set<std::string_view> entries = Entries(code);
    for (const std::string& kernel : kernels) {
      if (!entries.contains(kernel)) return "an architecture lacks " + binary::Demangle(kernel);
    }
  }
  return "";
}

// Clang registers each kernel and device variable under its name on the GPU, as a literal. On the
// host a kernel has a stub, and a variable a shadow of that name.
std::string FindMissingOnGpu(std::string_view object, const Strings& code_objects) {
  constexpr std::string_view kDescriptor = ".kd";
  const binary::ElfFile host(object, "an object");
  std::set<std::string, std::less<>> literals;
  for (const binary::Section& section : host.sections()) {
    if (!section.name.starts_with(".rodata")) continue;
    for (std::string& literal : Split(section.bytes, '\0')) literals.insert(std::move(literal));
  }
  std::size_t stubs = 0;
  std::vector<std::string_view> shadows;
  for (const binary::Symbol& symbol : host.Symbols()) {
    // A name with a dot is a piece that the optimiser has split off.
    if (!symbol.defined || Contains(symbol.name, ".")) continue;
    stubs += symbol.type == STT_FUNC && Contains(symbol.name, "__device_stub__");
    if (symbol.type == STT_OBJECT && literals.contains(symbol.name)) shadows.push_back(symbol.name);
  }
  for (const std::string& code : code_objects) {
    std::set<std::string_view> names;
    for (const binary::Symbol& symbol : binary::ElfFile(code, "a code object").Symbols()) {
      if (Contains(symbol.name, prune::kDroppedBodyTrap))
        return "its GPU code calls a function whose body was dropped";
      names.insert(symbol.name);
    }
    const auto is_registered_kernel = [&](std::string_view name) {
      return name.ends_with(kDescriptor) &&
             literals.contains(name.substr(0, name.size() - kDescriptor.size()));
    };
    if (std::cmp_less(std::ranges::count_if(names, is_registered_kernel), stubs))
      return "its host code launches a kernel that the GPU code lacks";
    for (const std::string_view name : shadows) {
      if (!names.contains(name)) return "its GPU code lacks " + binary::Demangle(name);
    }
  }
  return "";
}

}  // namespace kiln::compile
