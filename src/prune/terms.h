#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "base/text.h"

namespace kiln::prune {

// Whose a file is.
enum class Zone {
  kKept,      // The user's, or a library that we do not know: all of it stays.
  kLibrary,   // Torch and NVIDIA's libraries.
  kStandard,  // The standard library, whose templates register nothing when instantiated.
};

enum class Pass {
  kHost,    // The text becomes host code: for a C++ compiler or cudafe++.
  kDevice,  // For cicc, which needs host functions only to find the kernels that they launch.
};

enum class Depth {
  kDeep,      // Bodies go that are very unlikely to be called. If one is, a guard says so.
  kCautious,  // Whatever stays, stays with its body.
};

struct PruneOptions {
  Pass pass = Pass::kHost;
  Depth depth = Depth::kDeep;
  // The host half of a CUDA source registers the variables of the device half, some of which are
  // plain constants in its own text. This is the device half's Pruned::device_variables.
  Strings device_variables;
};

// An undefined symbol that contains this stands for a function whose body was dropped. The body
// calls a function of this name instead, or the declaration carries it as an ABI tag.
inline constexpr std::string_view kDroppedBodyTrap = "__kiln_dropped_body";

struct Pruned {
  std::string text;
  // Other functions whose definitions are gone, as "innermost scope::name". An object that leaves
  // one of them undefined was pruned wrongly. An operator is "operator <<", or just "operator" if a
  // word follows that keyword. A function template outside a class has "template " before it.
  std::set<std::string> dropped_bodies;
  Strings device_variables;  // Those that stay, named likewise and sorted.
  bool changed = false;
};

using ZoneOfFile = std::function<Zone(std::string_view file)>;

}  // namespace kiln::prune
