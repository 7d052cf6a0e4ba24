#pragma once

#include "toolchain/advice.h"

namespace kiln::shim {

using toolchain::AdviceFor;

}  // namespace kiln::shim
