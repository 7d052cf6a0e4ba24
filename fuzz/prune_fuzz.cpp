#include "prune/prune.h"

#include <cstdlib>

#include "fuzz.h"

void Fuzz(std::string_view input) {
  namespace prune = kiln::prune;
  const auto zone_of = [](std::string_view file) {
    if (file.starts_with("lib")) return prune::Zone::kLibrary;
    return file.starts_with("std") ? prune::Zone::kStandard : prune::Zone::kKept;
  };
  const prune::PruneOptions options{
      .pass = input.size() % 2 == 0 ? prune::Pass::kHost : prune::Pass::kDevice,
      .depth = input.size() % 4 < 2 ? prune::Depth::kDeep : prune::Depth::kCautious};
  const prune::Pruned pruned = prune::Prune(input, zone_of, options);
  if (!pruned.changed && !pruned.dropped_bodies.empty()) std::abort();

  // The user's own code is never touched.
  const auto all_kept = [](std::string_view) { return prune::Zone::kKept; };
  if (prune::Prune(input, all_kept, options).changed) std::abort();
}
