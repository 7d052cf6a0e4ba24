#pragma once

#include "base/text.h"
#include "toolchain/arch.h"

// Many projects hard-code a long list of targets, most of which the user does not want. Others, as
// vLLM does, give each file the part of the wanted list that it can use. A single call shows which
// it is only by what it names. With 8.6 and 9.0 wanted:
//
//   names            is built for
//   7.5 8.0 9.0      8.6 9.0     a list of its own, since nothing wanted runs 7.5
//   8.0              8.6         a choice among the wanted, which leaves out 9.0
//   8.9 9.0 12.0     9.0         a list of its own, for a source that needs at least 8.9
//   7.0              8.6 9.0     none of the wanted would run it
//   8.0 9.0a         8.6 9.0a    the source uses instructions that only 9.0a has
//   10.0f            10.0f
namespace kiln::shim {

enum class RetargetMode {
  kAuto,  // As above.
  kAll,   // No call is taken for a choice.
  kOff,
};

RetargetMode ParseRetargetMode(std::string_view text);  // "" is auto. Throws InputError.

struct Retargeted {
  Strings argv;
  toolchain::CudaArchs named;  // By the call as it came.
  toolchain::CudaArchs built;  // By `argv`.
};

// An nvcc call with `wanted` in place of the targets that it names. One that can have a single
// target only, such as -ptx, is left alone.
Retargeted Retarget(const Strings& argv, const toolchain::CudaArchs& wanted,
                    RetargetMode mode = RetargetMode::kAuto);

}  // namespace kiln::shim
