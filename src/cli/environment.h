#pragma once

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "cli/subcommand.h"
#include "project/environment/build.h"

// What `build` and `rebuild` say of many packages.
namespace kiln::cli {

using PackageOutcomes = std::vector<project::environment::PackageOutcome>;

nlohmann::json PackageJson(const project::environment::PackageOutcome& package);
void PrintPackageTable(const PackageOutcomes& packages);
bool AnyFailed(const PackageOutcomes& packages);

Subcommand RebuildCommand();

}  // namespace kiln::cli
