#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/environment.h"
#include "base/files.h"
#include "store/store.h"

namespace kiln::project::recipe {

// The kernel builder's derivation has five arguments that its flake would pass. These are their
// values for the project in `folder`, or none if that has no build.toml:
//
//   extensionName  the name of its Python package
//   rev            its commit, or a hash of its sources unless those are all committed
//   src            the folder
//   nvccThreads    1, since the engine runs nvcc's stages side by side itself
//   doAbiCheck     true
nlohmann::json KernelArguments(const fs::path& folder, store::Store& store, const Environment& env);

}  // namespace kiln::project::recipe
