#pragma once

#include "project/hub/plan.h"

namespace kiln::project::hub {

// The folders whose place must not matter to a plan's commands.
std::vector<compile::Root> RootsOf(const Plan& plan);

// Lays out the variant in `folder`: the package's files, _ops.py, the linked module, and a
// metadata.json that also records how it was made.
void AssembleVariant(const Context& context, const Plan& plan, const fs::path& folder);

// The entries of a manifest's map by backend that apply to `backend`.
template <typename Item>
std::vector<Item> ForBackend(const std::map<std::string, std::vector<Item>>& lists,
                             const std::string& backend) {
  std::vector<Item> items;
  for (const auto& [key, list] : lists) {
    if (key.empty() || key == backend) items.insert(items.end(), list.begin(), list.end());
  }
  return items;
}

}  // namespace kiln::project::hub
