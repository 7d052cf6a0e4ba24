#pragma once

#include <string>
#include <string_view>

#include "package/wheel.h"
#include "toolchain/toolchain.h"

// No wheel tag says which Torch or CUDA a wheel needs, so builds of one version for several of them
// would have one name. A label, the local part of the version, tells them apart:
//
//   demo-1.0-cp311-cp311-linux_x86_64.whl  ->  demo-1.0+cu130torch2.11-cp311-cp311-linux_x86_64.whl
namespace kiln::package {

// "cu130torch2.11", "rocm64torch2.11" or "cputorch2.11". Throws InputError without Torch.
std::string LabelFor(const toolchain::Toolchain& tools);

// Appends that label to the wheel's version, and makes it require that Torch, so that an installer
// can choose among labels.
void AddLabel(Wheel& wheel, const toolchain::Toolchain& tools);

// The label that `version` ends with, or "".
std::string LabelOf(std::string_view version);

}  // namespace kiln::package
