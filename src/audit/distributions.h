#pragma once

#include <string>
#include <vector>

#include "audit/report.h"
#include "base/files.h"
#include "package/metadata.h"

// The packages that are installed in a site-packages folder.
namespace kiln::audit {

struct Distribution {
  std::string name;  // Normalised: "nvidia-nccl-cu13".
  std::string version;
  fs::path dist_info;

  std::vector<package::RecordRow> Record() const;  // Empty if it has none.
};

std::vector<Distribution> FindDistributions(const fs::path& site_packages);

// Packages that both installed a file of the same name with different content.
Findings FindOverwrites(const fs::path& site_packages);

}  // namespace kiln::audit
