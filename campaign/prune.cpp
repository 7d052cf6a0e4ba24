// campaign_prune deep|cautious [PART...] < texts
// Prunes each of the texts, which end in a NUL. A file whose path contains a PART is a library's.
// For each it prints the pruned text and the list of dropped bodies, both ending in a NUL.
#include "prune/prune.h"

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) {
  using kiln::prune::Zone;
  if (argc < 2) return 2;
  const kiln::Strings libraries(argv + 2, argv + argc);
  const auto zone_of = [&](std::string_view file) {
    const auto has = [&](std::string_view part) { return kiln::Contains(file, part); };
    if (std::ranges::any_of(libraries, has)) return Zone::kLibrary;
    return has("/c++/") || has("/lib/gcc/") || has("/lib/clang/") ? Zone::kStandard : Zone::kKept;
  };
  const kiln::prune::PruneOptions options{.depth = std::string_view(argv[1]) == "deep"
                                                       ? kiln::prune::Depth::kDeep
                                                       : kiln::prune::Depth::kCautious};
  std::ios::sync_with_stdio(false);
  for (std::string text; std::getline(std::cin, text, '\0');) {
    const kiln::prune::Pruned pruned = kiln::prune::Prune(text, zone_of, options);
    std::cout << pruned.text << '\0';
    for (const std::string& name : pruned.dropped_bodies) std::cout << name << '\n';
    std::cout << '\0';
  }
}
