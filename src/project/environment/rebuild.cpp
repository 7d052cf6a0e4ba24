#include "project/environment/rebuild.h"

#include <fmt/core.h>

#include "base/log.h"
#include "package/label.h"
#include "project/environment/install.h"
#include "project/source_record.h"
#include "source/spec.h"

namespace kiln::project::environment {
namespace {

// A label such as +cu130torch2.11 is that of the old build.
std::string ReleaseOf(const audit::Distribution& installed) {
  return fmt::format("{}=={}", installed.name, Split(installed.version, '+')[0]);
}

// Never the index for one that did not come from there, where its name may be another's.
BrokenPackage TraceToSource(store::Store& store, audit::UnfitPackage unfit) {
  const audit::Distribution installed = unfit.distribution;
  BrokenPackage broken{std::move(unfit)};
  const auto file = [&](const char* name) {
    return TryReadFile(installed.dist_info / name).value_or("");
  };
  const std::optional<SourceRecord> record = SourceRecord::OfInstalled(installed.dist_info);
  const std::string direct = DirectUrlOf(installed.dist_info);
  if (Trim(file("INSTALLER")) == "conda") {
    broken.obstacle = "conda installed it; update it with conda";
  } else if (Contains(ReplaceAll(file("direct_url.json"), " ", ""), "\"editable\":true")) {
    broken.obstacle = "it is editable; run `torchkiln build -e` on " + direct;
  } else if (record && !record->url.empty()) {
    broken.source = record->url;
  } else if (record ? record->kind == "index" : direct.empty()) {
    broken.source = ReleaseOf(installed);
  } else if (!direct.empty() && !source::SourceSpec::Parse(direct).IsWheel()) {
    broken.source = direct;
  } else {
    broken.source = RecallLocalSource(store, installed.dist_info);
    // Its publisher may have one for this Torch too. PyPI takes no label, so no namesake there can
    // pass for it.
    broken.labelled =
        broken.source.empty() && direct.empty() && !package::LabelOf(installed.version).empty();
    if (broken.labelled) broken.source = ReleaseOf(installed);
  }
  if (broken.source.empty() && broken.obstacle.empty()) {
    broken.obstacle = fmt::format(
        "its wheel does not say where its source is; run `torchkiln build SOURCE --install`, where "
        "SOURCE may be {}",
        ReleaseOf(installed));
  }
  return broken;
}

void ApplyRecord(const SourceRecord& record, const audit::GpuTargets& here, const fs::path& folder,
                 BuildOptions& options) {
  options.env.insert(record.env.begin(), record.env.end());
  options.python.config_settings = record.config_settings;
  options.python.exclude = record.exclude;
  for (const std::string& text : record.patches) {
    options.python.patches.push_back(folder /
                                     fmt::format("{}.patch", options.python.patches.size()));
    WriteFile(options.python.patches.back(), text);
  }
  toolchain::Selection& selection = options.toolchain;
  if (selection.backend.empty()) selection.backend = record.backend;
  // They may be why it does not fit, so the GPUs here are added.
  if (!record.archs.empty() && !here.requested && selection.archs.empty()) {
    Strings archs = record.archs;
    for (const std::string& arch : toolchain::ArchTexts(here.nvidia)) archs.push_back(arch);
    archs.insert(archs.end(), here.amd.begin(), here.amd.end());
    selection.archs = Join(archs, ";");
  }
}

}  // namespace

std::vector<BrokenPackage> FindBrokenPackages(const Context& context) {
  std::vector<BrokenPackage> broken;
  for (audit::UnfitPackage& unfit : audit::FindUnfitPackages(AuditOptionsFor(context))) {
    broken.push_back(TraceToSource(context.store, std::move(unfit)));
  }
  return broken;
}

std::vector<PackageOutcome> Rebuild(const Context& context,
                                    const std::vector<BrokenPackage>& packages) {
  const TempDir scratch = context.store.MakeScratch();
  const audit::GpuTargets here = AuditOptionsFor(context).gpus;
  EnvironmentRequest request{.install = true, .no_dependencies = true};
  std::vector<PackageOutcome> outcomes;
  for (const BrokenPackage& package : packages) {
    const audit::Distribution& installed = package.unfit.distribution;
    if (package.source.empty()) {
      log::Fail(fmt::format("{}: {}", installed.name, package.obstacle));
      outcomes.push_back(
          {installed.name, installed.version, PackageOutcome::kFailed, package.obstacle});
      continue;
    }
    const package::Metadata metadata(TryReadFile(installed.dist_info / "METADATA").value_or(""));
    RequestedSource source{{package.source, installed.name, {}, metadata.GetAll("Requires-Dist")}};
    if (const auto record = SourceRecord::OfInstalled(installed.dist_info)) {
      source.adjust = [record = *record, &here, folder = scratch / installed.name](
                          BuildOptions& options) { ApplyRecord(record, here, folder, options); };
      source.wanted.from_source = !package.labelled;
      source.wanted.labelled = package.labelled;
    }
    request.sources.push_back(std::move(source));
  }
  if (request.sources.empty()) return outcomes;
  for (PackageOutcome& outcome : BuildEnvironment(context, request)) {
    outcomes.push_back(std::move(outcome));
  }
  return outcomes;
}

}  // namespace kiln::project::environment
