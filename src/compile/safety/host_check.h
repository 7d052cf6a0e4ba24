#pragma once

#include <functional>
#include <string_view>

#include "base/text.h"

// Whether pruning changed a source's host code. Optimised objects cannot tell, since inlining
// depends on what else the text holds. So both texts are compiled again with HostCheckFlags, and
// those two objects are compared.
namespace kiln::compile {

// They go after the command's own options.
Strings HostCheckFlags(bool is_clang);

// The differences as sentences, each of which names a function or variable; none if there are none.
//  - What both define by name has the same bytes, exception tables and relocation targets.
//  - So has all that it reaches, and all that runs when the object is loaded or unloaded.
//  - Both define the same strong symbols, and no explicit instantiation is lost.
//  - The pruned object leaves nothing newly undefined, unless `defined_elsewhere` says so.
// Fat binaries are left to CompareGpuCode. Throws FormatError unless both are ELF objects.
Strings CompareHostCode(std::string_view pruned, std::string_view whole,
                        const std::function<bool(std::string_view)>& defined_elsewhere = {});

}  // namespace kiln::compile
