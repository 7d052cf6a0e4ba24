#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "project/artifact.h"
#include "project/context.h"

// The front end for one .cu or .cpp file, which becomes NAME.so with the flags of Torch's `load`.
namespace kiln::project {

bool IsSingleFile(const fs::path& source);
BuildPlan PlanSingleFile(const Context& context);
std::string DescribeSingleFile(const Context& context, nlohmann::json& json);

}  // namespace kiln::project
