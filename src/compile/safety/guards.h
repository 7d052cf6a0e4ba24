#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

// The two checks that every pruned source passes. Each Find function returns what is wrong, or "".
namespace kiln::compile {

using SymbolTest = std::function<bool(std::string_view symbol)>;

Strings UndefinedSymbols(std::string_view object);

// Of an undefined symbol, and of all those in an object.
// A shared library links with a function undefined, and fails only when it is loaded. A name in
// `dropped_bodies` also matches its overloads, so a symbol that the target defines is let through.
bool IsDroppedBody(std::string_view symbol, const std::set<std::string>& dropped_bodies,
                   const SymbolTest& target_defines);
std::string FindMissingBody(std::string_view object, const std::set<std::string>& dropped_bodies,
                            const SymbolTest& target_defines);

// cudafe++ gives each kernel template a host stand-in that launches nothing, and cicc specialises
// it for each kernel that it compiled. This makes the stand-in call an undefined function, so an
// object that falls through to it shows so, and any other is unchanged. Returns nothing if the
// stand-ins do not look as expected.
std::optional<std::string> TrapMissingKernels(std::string_view host_source);

// `stub` is cicc's host stub; `ptx` is each architecture's code.
std::string FindMissingKernel(std::string_view object, std::string_view stub,
                              const std::vector<std::string_view>& ptx);

// The same for HIP, and for its device variables too, given the code object of each target.
std::string FindMissingOnGpu(std::string_view object, const Strings& code_objects);

}  // namespace kiln::compile
