#include "project/recipe/archs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"

namespace kiln::project::recipe {
namespace {

// Empty if the shell computes it.
Strings ListedArchs(const Node& node, const std::string& variable) {
  std::string list = Lookup(node.Exported(), variable);
  const std::string text = node.AllText();
  const std::string assignment = "export " + variable + "=";
  if (const size_t at = text.rfind(assignment); at != std::string::npos) {
    const size_t start = at + assignment.size();
    list = text.substr(start, text.find_first_of("#\n", start) - start);
  }
  return Contains(list, "$") ? Strings() : SplitAny(list, "\"'; ,");
}

Strings ArchsNotIn(const Strings& archs, const Strings& others) {
  const auto bare = [](const std::string& arch) { return Split(arch, '+')[0]; };
  Strings rest;
  for (const std::string& arch : archs) {
    if (std::ranges::count(others, bare(arch), bare) == 0) rest.push_back(arch);
  }
  return rest;
}

}  // namespace

ArchReview ArchReview::Of(const Node& node, const Machine& machine) {
  if (machine.tools.backend == toolchain::Backend::kCpu) return {};
  const bool cuda = machine.tools.backend == toolchain::Backend::kCuda;
  const Strings& given = cuda ? machine.cuda_capabilities : machine.rocm_targets;
  ArchReview review{.variable = toolchain::InfoOf(machine.tools.backend).arch_variable};
  review.listed = ListedArchs(node, review.variable);
  if (review.listed.empty()) return review;
  review.dropped = ArchsNotIn(given, review.listed);
  review.overruled = machine.tools.archs_requested && !ArchsNotIn(review.listed, given).empty();
  return review;
}

void ArchReview::Warn(const Machine& machine) const {
  if (overruled) {
    log::Note(fmt::format("the recipe sets {} to {}; a build follows {} instead", variable,
                          Join(listed, ";"), machine.tools.archs_origin));
  } else if (!dropped.empty()) {
    log::Warn(fmt::format("the recipe drops {} {}: it sets {} to {}",
                          dropped.size() == 1 ? "the architecture" : "the architectures",
                          Join(dropped, ", "), variable, Join(listed, ";")),
              "the result has no code of its own for those GPUs");
  }
}

}  // namespace kiln::project::recipe
