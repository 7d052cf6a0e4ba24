#pragma once

#include <string>
#include <string_view>

#include "base/environment.h"
#include "toolchain/toolchain.h"

// What build scripts of Torch extensions commonly do, and the answers to it.
namespace kiln::project::python {

// Sets the variables by which scripts are told to build for a backend whatever GPU they see. Those
// that the user has set stay.
void ForceBackend(toolchain::Backend backend, Environment& env);

// Has torch.cuda tell build scripts of a GPU for each chosen architecture, unless the user has set
// TORCHKILN_GPUS: see shim/data/_torchkiln_gpus.py.
void NameGpus(const toolchain::Toolchain& tools, Environment& env);
// Extends that to nvidia-smi and to every process, for an environment with shims that only builds.
void AnswerEveryProcess(Environment& env);

// The variables NAME_FORCE_BUILD that a setup.py reads. Unless they are "TRUE" such a script tries
// to download a ready wheel in place of building one.
Strings ForceBuildVariables(std::string_view setup_script);

}  // namespace kiln::project::python
