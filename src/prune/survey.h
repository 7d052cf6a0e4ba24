#pragma once

#include <unordered_set>
#include <vector>

#include "prune/effects.h"

namespace kiln::prune {

// What is known of a translation unit before liveness starts to spread.
struct Survey {
  Survey(const Outline& outline, const PruneOptions& options);

  // A library's function with a body that only the host runs: no compiler evaluates it, and it
  // leads to no GPU code and no registration.
  bool IsHostOnlyDefinition(DeclId id) const;

  // True of some declaration of that name, anywhere.
  struct Name {
    bool befriended = false;        // So it may have been declared earlier than we know.
    bool is_virtual = false;        // An overrider need not say so.
    bool has_defaults = false;      // For its arguments.
    bool is_static_member = false;  // A definition outside the class does not say so.
    bool instantiated = false;      // A class, explicitly and so with all its members.
  };

  const Outline& outline;
  std::vector<Name> names;
  std::unordered_set<std::uint64_t> on_device;  // By PairKey(namespace, name); members too.
  std::vector<DeclId> top_level;                // Those in namespaces, without the blocks.
  std::vector<Effect> effects;
  std::vector<bool> roots;  // What stays whatever is used, and the classes around it.
};

}  // namespace kiln::prune
