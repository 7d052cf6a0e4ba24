#pragma once

#include <nlohmann/json_fwd.hpp>

#include "audit/kernel_census.h"
#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand WarmCommand();
// What the run-time library starts: see runtime/supplier.h.
Subcommand SupplyCommand();

// The value of `kernels` in --json.
nlohmann::json KernelsJson(const audit::KernelCensus& census);
// Warns of names in --kernels FILE that are none of these kernels.
void WarnOfUnknownKernels(const kernels::KernelNames& listed, const audit::KernelCensus& census);

}  // namespace kiln::cli
