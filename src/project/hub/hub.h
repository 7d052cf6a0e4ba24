#pragma once

#include <nlohmann/json_fwd.hpp>

#include "project/artifact.h"
#include "project/context.h"

// The front end for kernel projects in the Hugging Face Hub's format, which have a build.toml.
namespace kiln::project::hub {

BuildPlan PlanKernel(const Context& context);
std::string DescribeKernel(const Context& context, nlohmann::json& json);
std::string IdentifyVariant(const Context& context, const toolchain::Combination& combination);

}  // namespace kiln::project::hub
