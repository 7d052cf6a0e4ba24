#pragma once

#include <optional>
#include <string_view>

#include "engine/sandbox.h"
#include "project/context.h"
#include "toolchain/toolchain.h"

// What a project's own build scripts are given. docs/security.md states it for users.
namespace kiln::project {

// Whether a variable differs from one shell or CI job to the next without meaning anything to a
// build, or holds a secret.
bool IsWithheld(std::string_view name);

// Our environment without the withheld variables, unless --env gave them, and with the toolchain
// exported and its Python first on PATH. It is the same from run to run.
Environment ScriptEnvironment(const Context& context, const toolchain::Toolchain& tools);

// Hides the home folder and the store, but for the toolchain and the folders that `env` names.
// Nothing is writable yet. Absent under --sandbox=off, and where the machine has no sandbox, which
// is said once; --sandbox=require throws an Error then.
std::optional<engine::Confinement> ScriptConfinement(const Context& context,
                                                     const toolchain::Toolchain& tools,
                                                     const Environment& env);

}  // namespace kiln::project
