#pragma once

#include "project/recipe/inputs.h"

// Installs into the store what a recipe needs and the machine lacks, pinned by the lock file. Each
// function changes `machine` to match, and throws NotFetched where `may_fetch`, --offline or
// --locked stands in the way.
namespace kiln::project::recipe {

// Another Python, with the same version of Torch in it if `with_torch`.
void ProvidePython(const Context& context, const toolchain::Version& version, bool with_torch,
                   bool may_fetch, Machine& machine);

// All of `inputs.missing` that can be installed. There are at most three installations:
//
//   from conda-forge       libraries, programs and the CUDA toolkit, resolved together
//   Python packages        with their dependencies, on PYTHONPATH
//   wheels for their files such as CMake's and NCCL's, alone and not on PYTHONPATH
void ProvideInputs(const Context& context, const Catalog& catalog, const Inputs& inputs,
                   bool may_fetch, Machine& machine);

// The compiler of --portable.
void ProvidePortableCompiler(const Context& context, Machine& machine);

}  // namespace kiln::project::recipe
