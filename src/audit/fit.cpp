#include "audit/fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "audit/subject.h"
#include "base/parallel.h"

namespace kiln::audit {
namespace {

bool UsesTorch(const Subject& subject) {
  return std::ranges::any_of(subject.files, [](const auto& file) {
    if (file->Needs(LibraryKind::kTorch)) return true;
    if (!file->IsPythonModule()) return false;
    // One may count on `import torch` having loaded the libraries.
    return std::ranges::any_of(file->Undefined(), [](const binary::Symbol& symbol) {
      return symbol.name.starts_with("_ZN3c10") || symbol.name.starts_with("_ZN2at");
    });
  });
}

// Layouts and inline functions change between minor versions, and no symbol shows that.
std::string BuiltForAnotherTorch(const std::string& record, const Report& report,
                                 const toolchain::Python& python) {
  const nlohmann::json json = nlohmann::json::parse(record, nullptr, false);
  if (!python.torch || !json.contains("torch") || !json.at("torch").is_string()) return "";
  const std::string built_for = json.at("torch");
  const auto is_unstable = [](const FileFacts& facts) { return facts.torch_abi == "unstable"; };
  if (toolchain::Version::Leading(built_for).MajorMinor() == python.torch->version.MajorMinor() ||
      std::ranges::none_of(report.files, is_unstable)) {
    return "";
  }
  return fmt::format("it was built for Torch {}, and this is {}", built_for,
                     python.torch->full_version);
}

std::string WhyUnfit(const Subject& subject, const std::string& record, const AuditOptions& options,
                     bool any_gpu_code) {
  const bool uses_torch = UsesTorch(subject);
  if (!uses_torch && !any_gpu_code) return "";
  const Report report = Audit(subject, options);
  std::set<std::string> decisive = {"gpu-not-covered", "driver-too-old"};
  if (uses_torch) {
    decisive.insert({"string-abi", "changed-signature", "torch-mismatch", "python-mismatch",
                     "missing-version", "cuda-major", "damaged-file"});
    if (std::string why = BuiltForAnotherTorch(record, report, *options.python); !why.empty()) {
      return why;
    }
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::kError || !decisive.contains(finding.code)) continue;
    return Printable(fmt::format("{}: {}", finding.file, SplitLines(finding.message).at(0)));
  }
  return "";
}

}  // namespace

std::string WhyWheelDoesNotFit(const fs::path& wheel, const AuditOptions& options,
                               bool any_gpu_code) {
  const Subject subject = OpenSubject(wheel, options.SitePackages());
  const std::string record = subject.wheel->dist_info() + "/torchkiln.json";
  return WhyUnfit(subject, subject.wheel->Has(record) ? subject.wheel->Read(record) : "", options,
                  any_gpu_code);
}

std::string WhyInstalledDoesNotFit(const Distribution& installed, const AuditOptions& options) {
  const fs::path site = installed.dist_info.parent_path();
  std::vector<fs::path> libraries;
  for (const package::RecordRow& row : installed.Record()) {
    if (row.path == "torch/version.py") return "";
    std::error_code error;
    const bool is_library = row.path.ends_with(".so") || Contains(row.path, ".so.");
    if (is_library && fs::is_regular_file(site / row.path, error)) libraries.emplace_back(row.path);
  }
  return WhyUnfit(OpenFiles(site, libraries),
                  TryReadFile(installed.dist_info / "torchkiln.json").value_or(""), options, false);
}

std::vector<Distribution> InstalledPackages(const toolchain::Python& python) {
  std::vector<Distribution> all;
  std::set<std::string> names;
  for (const fs::path& folder : python.sys_path) {
    for (Distribution& found : FindDistributions(folder)) {
      if (names.insert(found.name).second) all.push_back(std::move(found));
    }
  }
  return all;
}

std::vector<UnfitPackage> FindUnfitPackages(const AuditOptions& options) {
  std::vector<UnfitPackage> packages;
  for (Distribution& found : InstalledPackages(*options.python)) {
    packages.push_back({std::move(found)});
  }
  ParallelFor(packages.size(), [&](std::size_t i) {
    packages[i].reason = WhyInstalledDoesNotFit(packages[i].distribution, options);
  });
  std::erase_if(packages, [](const UnfitPackage& package) { return package.reason.empty(); });
  return packages;
}

}  // namespace kiln::audit
