#pragma once

#include "project/front_end.h"

// The front end for projects with a pyproject.toml or a setup.py: docs/python-packages.md.
namespace kiln::project::python {

BuildResult Build(const Context& context);
std::string Plan(const Context& context, nlohmann::json& json);

}  // namespace kiln::project::python
