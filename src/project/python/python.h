#pragma once

#include <nlohmann/json_fwd.hpp>

#include "project/artifact.h"
#include "project/context.h"

// The front end for projects with a pyproject.toml or a setup.py: docs/python-packages.md.
namespace kiln::project::python {

BuildPlan PlanPackage(const Context& context);
std::string DescribePackage(const Context& context, nlohmann::json& json);

}  // namespace kiln::project::python
