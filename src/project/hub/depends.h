#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/context.h"

namespace kiln::project::hub {

// What a section's `depends` may hold.
Strings KnownDependencies();

// A library of headers that a section depends on.
struct Dependency {
  std::string name;  // "cutlass_3_9"
  fs::path root;
  std::vector<fs::path> include_dirs;
};

// The folder given with --depend. For CUTLASS also $CUTLASS_SRC_DIR, or a package of the right
// version in the environment, or one in the store, which `download` lets it fetch. Warns if the
// user's folder has another version.
std::optional<Dependency> FindDependency(const std::string& name, const Context& context,
                                         const toolchain::Python& python, bool download);

// What to tell a user who lacks it.
std::string HowToGet(const std::string& name);

}  // namespace kiln::project::hub
