#pragma once

#include <optional>

#include "engine/sandbox.h"
#include "project/recipe/recipe_build.h"

namespace kiln::project::recipe {

// Takes the machine's CUDA, ROCm and MPI out of a derivation's sight, as far as they are not among
// its inputs. Build systems go looking for these three, and turn on what they find.
//
// Their variables and their entries in search paths go, with or without a sandbox. The sandbox
// also hides their own folders, and makes their programs in shared ones unusable.
void HideWhatIsNoInput(const RecipeBuild& build, const Node& node, Environment& env,
                       std::optional<engine::Confinement>& confinement);

}  // namespace kiln::project::recipe
