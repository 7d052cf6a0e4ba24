#include "audit/distributions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/hash.h"
#include "toolchain/probe.h"

namespace kiln::audit {
namespace {

struct Claim {
  const Distribution* owner;
  package::RecordRow row;
};

struct Clash {
  Claim first, second;  // For one of the files, a library if there is one.
  Strings files;
};

bool IsNativeName(std::string_view path) { return path.ends_with(".so") || Contains(path, ".so."); }

bool IsOnDisk(const package::RecordRow& row, const fs::path& site_packages, bool size_decides) {
  std::error_code error;
  const fs::path path = site_packages / row.path;
  if (std::to_string(fs::file_size(path, error)) != row.size || error) return false;
  return size_decides || package::RecordHash(HashFile(path)) == row.hash;
}

Finding DescribeClash(const Clash& clash, const fs::path& site_packages) {
  const auto label = [](const Claim& claim) {
    return claim.owner->name + " " + claim.owner->version;
  };
  const bool size_decides = clash.first.row.size != clash.second.row.size;
  std::string winner = "neither's";
  for (const Claim* claim : {&clash.first, &clash.second}) {
    if (IsOnDisk(claim->row, site_packages, size_decides)) winner = "that of " + label(*claim);
  }
  return {"overwritten-files",
          IsNativeName(clash.first.row.path) ? Severity::kError : Severity::kWarning,
          clash.first.row.path,
          fmt::format("{} and {} overwrote each other in {} ({}); this one is now {}",
                      label(clash.first), label(clash.second), Counted(clash.files.size(), "file"),
                      ListSome(clash.files, 3), winner),
          fmt::format("run `pip uninstall {} {}`, then install only the one that you need",
                      clash.first.owner->name, clash.second.owner->name)};
}

}  // namespace

std::vector<package::RecordRow> Distribution::Record() const {
  return package::ParseRecord(TryReadFile(dist_info / "RECORD").value_or(""));
}

std::vector<Distribution> FindDistributions(const fs::path& site_packages) {
  std::vector<Distribution> distributions;
  for (const fs::path& entry : ListFolder(site_packages)) {
    if (entry.extension() != ".dist-info") continue;
    const std::string stem = entry.stem();
    const std::size_t dash = stem.rfind('-');
    distributions.push_back(
        {package::NormalizeName(stem.substr(0, dash)), stem.substr(dash + 1), entry});
  }
  return distributions;
}

Findings FindOverwrites(const fs::path& site_packages) {
  const std::vector<Distribution> distributions = FindDistributions(site_packages);
  std::unordered_map<std::string, Claim> claims;
  std::map<std::pair<const Distribution*, const Distribution*>, Clash> clashes;
  for (const Distribution& distribution : distributions) {
    for (const package::RecordRow& row : distribution.Record()) {
      if (row.hash.empty() || row.path.ends_with(".pyc")) continue;
      const Claim claim{&distribution, row};
      const Claim& earlier = claims.try_emplace(row.path, claim).first->second;
      if (earlier.row.hash == row.hash || earlier.owner == &distribution) continue;
      Clash& clash = clashes[{earlier.owner, &distribution}];
      if (clash.files.empty() || (IsNativeName(row.path) && !IsNativeName(clash.first.row.path))) {
        clash.first = earlier;
        clash.second = claim;
      }
      clash.files.push_back(row.path);
    }
  }
  Findings findings;
  for (const auto& [owners, clash] : clashes)
    findings.push_back(DescribeClash(clash, site_packages));
  return findings;
}

}  // namespace kiln::audit
