#include "cli/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/options.h"
#include "cli/sources.h"
#include "cli/warm.h"
#include "compile/shard.h"

namespace kiln::cli {
namespace {

using project::MatrixCell;

const char* StatusName(MatrixCell::Status status) {
  if (status == MatrixCell::Status::kBuilt) return "built";
  return status == MatrixCell::Status::kSkipped ? "skipped" : "failed";
}

std::string FileNames(const std::vector<fs::path>& paths) {
  Strings names;
  for (const fs::path& path : paths) names.push_back(path.filename());
  return Join(names, ", ");
}

void PrintBuiltAsJson(const BuildOutcome& outcome, const engine::Totals& totals,
                      const audit::KernelCensus& census) {
  nlohmann::json json = {
      {"outputs", Strings(outcome.outputs.begin(), outcome.outputs.end())},
      {"kernels", KernelsJson(census)},
      {"steps", {{"run", totals.run}, {"cached", totals.cached}, {"fallback", totals.fallback}}},
      {"peak_memory_bytes", totals.peak_memory_bytes}};
  for (const auto& package : outcome.packages) json["packages"].push_back(PackageJson(package));
  for (const MatrixCell& cell : outcome.cells) {
    json["variants"].push_back({{"label", cell.label},
                                {"status", StatusName(cell.status)},
                                {"reason", cell.reason},
                                {"python", cell.python},
                                {"outputs", Strings(cell.outputs.begin(), cell.outputs.end())}});
  }
  PrintJson(json);
}

void PrintMatrixTable(const std::vector<MatrixCell>& cells) {
  std::size_t width = 0;
  for (const MatrixCell& cell : cells) width = std::max(width, cell.label.size());
  for (const MatrixCell& cell : cells) {
    log::Info(fmt::format("  {:<{}}  {:<7}  {}", cell.label, width, StatusName(cell.status),
                          cell.reason + FileNames(cell.outputs)));
  }
}

// A shard's outputs hold placeholders, so nothing may keep or use them.
std::unique_ptr<compile::Shard> ChooseShard(const ProjectFlags& flags) {
  if (flags.shard.empty()) return nullptr;
  const std::string& source = flags.options.source;
  if (source.empty() || project::KindOf(source) == project::SourceKind::kRecipe ||
      flags.options.python.install || flags.editable) {
    throw InputError("--shard only fills the cache, for one Hub kernel or Python package",
                     "leave installing to the last job; for other builds, use --time-limit");
  }
  return std::make_unique<compile::Shard>(flags.shard);
}

int RunBuild(ProjectFlags& flags, SourceList& sources) {
  sources.Resolve(flags);
  const std::unique_ptr<compile::Shard> shard = ChooseShard(flags);
  Session session(flags.common.session, flags.common.env);
  compile::Compiler compiler(session.engine(), flags.options.compile, shard.get());
  const project::Context context{flags.options, flags.common.env, session.store(), session.engine(),
                                 compiler};

  const BuildOutcome outcome = sources.Build(context);
  const auto& [outputs, cells, packages, failed] = outcome;

  audit::KernelCensus census;
  const kernels::KernelNames& listed = flags.options.compile.kernels.listed;
  if (flags.json || !listed.empty()) {
    for (const fs::path& output : outputs) census.Add(session.store(), output);
    WarnOfUnknownKernels(listed, census);
  }

  const std::string summary = session.Finish();
  if (flags.json) {
    PrintBuiltAsJson(outcome, session.engine().totals(), census);
  } else {
    for (const fs::path& output : outputs) fmt::print("{}\n", output.string());
  }
  std::fflush(stdout);
  const auto count = [&](MatrixCell::Status status) {
    return std::ranges::count(outcome.cells, status, &MatrixCell::status);
  };
  std::string built = FileNames(outputs);
  if (cells.size() > 1) {
    PrintMatrixTable(cells);
    built = fmt::format("{} of {} variants", count(MatrixCell::Status::kBuilt), cells.size());
  }
  if (packages.size() > 1) PrintPackageTable(packages);
  if (cells.size() <= 1 && outputs.size() != 1 && !packages.empty()) {
    built = audit::Counted(outputs.size(), "wheel");
  }
  if (shard) built = "share " + shard->Text();
  log::Info(fmt::format("built {} {}", built, summary));
  return failed ? 1 : 0;
}

}  // namespace

Subcommand BuildCommand() {
  const auto flags = std::make_shared<ProjectFlags>();
  const auto sources = std::make_shared<SourceList>();
  std::vector<Option> options = flags->Describe();
  sources->AddTo(options);
  return {
      .name = "build",
      .summary = "Build a Hub kernel, a Python package or a Nix recipe, and check that it loads",
      .example = "torchkiln build examples/rmsnorm --arch '8.0;9.0' -o dist",
      .options = std::move(options),
      .run = [flags, sources] { return RunBuild(*flags, *sources); }};
}

}  // namespace kiln::cli
