#include "cli/environment.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/options.h"
#include "project/environment/rebuild.h"

namespace kiln::cli {
namespace {

using project::environment::BrokenPackage;
using project::environment::PackageOutcome;

const char* StatusOfPackage(const PackageOutcome& package) {
  switch (package.status) {
    case PackageOutcome::kBuilt: return "built";
    case PackageOutcome::kReady: return "ready";
    case PackageOutcome::kPresent: return "present";
    case PackageOutcome::kFailed: break;
  }
  return "failed";
}

struct RebuildFlags {
  CompileFlags common;
  project::BuildOptions options;
  Strings names;
  std::string output;
  bool dry_run = false;
  bool json = false;
};

const std::string& NameOfBroken(const BrokenPackage& package) {
  return package.unfit.distribution.name;
}

void KeepNamed(const Strings& names, const project::Context& context,
               std::vector<BrokenPackage>& broken) {
  if (names.empty()) return;
  const std::vector<audit::Distribution> installed = audit::InstalledPackages(
      toolchain::FindPython(context.store, context.options.toolchain.python, context.env));
  Strings normal;
  for (const std::string& name : names) {
    normal.push_back(package::NormalizeName(name));
    if (std::ranges::count(installed, normal.back(), &audit::Distribution::name) == 0) {
      throw InputError(fmt::format("no package '{}' is installed", name), "check --python");
    }
  }
  std::erase_if(broken, [&](const BrokenPackage& package) {
    return std::ranges::count(normal, NameOfBroken(package)) == 0;
  });
}

nlohmann::json BrokenAsJson(const std::vector<BrokenPackage>& broken,
                            const PackageOutcomes& outcomes) {
  nlohmann::json packages = nlohmann::json::array();
  for (const BrokenPackage& package : broken) {
    const audit::Distribution& installed = package.unfit.distribution;
    nlohmann::json json = {{"name", installed.name},
                           {"version", installed.version},
                           {"status", "unfit"},
                           {"reason", package.obstacle},
                           {"installed", false}};
    const auto outcome = std::ranges::find(outcomes, installed.name, &PackageOutcome::name);
    if (outcome != outcomes.end()) json = PackageJson(*outcome);
    json.update({{"cause", package.unfit.reason}, {"source", package.source}});
    packages.push_back(json);
  }
  return packages;
}

int RunRebuild(RebuildFlags& flags) {
  log::SetVerbose(flags.common.session.verbose);
  flags.common.Resolve(Settings());
  flags.common.UseVenvIn(fs::current_path());
  Session session(flags.common.session, flags.common.env);
  const TempDir scratch = session.store().MakeScratch();
  project::BuildOptions& options = flags.options;
  options.output = flags.output.empty() ? scratch.path() : Absolute(flags.output);
  options.toolchain = flags.common.toolchain;
  options.env = flags.common.overrides;
  options.compile = flags.common.compile();
  RefuseBadValues(options);
  compile::Compiler compiler(session.engine(), options.compile);
  const project::Context context{options, flags.common.env, session.store(), session.engine(),
                                 compiler};

  std::vector<BrokenPackage> broken = project::environment::FindBrokenPackages(context);
  KeepNamed(flags.names, context, broken);
  for (const std::string& name : flags.names) {
    if (std::ranges::count(broken, package::NormalizeName(name), NameOfBroken) != 0) continue;
    log::Info(fmt::format(
        "{} fits; to build it all the same, run `torchkiln build SOURCE --install`", name));
  }
  for (const auto& [unfit, source, obstacle, labelled] : broken) {
    const std::string line = audit::Printable(
        fmt::format("{} {}: {}; {}", unfit.distribution.name, unfit.distribution.version,
                    unfit.reason, source.empty() ? obstacle : "its source is " + source));
    flags.dry_run && !flags.json ? fmt::print("{}\n", line) : log::Info(line);
  }
  PackageOutcomes outcomes;
  if (!flags.dry_run) outcomes = project::environment::Rebuild(context, broken);
  if (flags.output.empty()) {
    for (PackageOutcome& outcome : outcomes) outcome.wheel.clear();
  }

  const std::string summary = session.Finish();
  if (flags.json) PrintJson({{"packages", BrokenAsJson(broken, outcomes)}});
  PrintPackageTable(outcomes);
  if (broken.empty() && flags.names.empty())
    log::Info("every installed extension fits this environment");
  if (!outcomes.empty()) {
    log::Info(fmt::format("mended {} of {} {}",
                          std::ranges::count(outcomes, true, &PackageOutcome::installed),
                          audit::Counted(broken.size(), "package"), summary));
  }
  return AnyFailed(outcomes) ? 1 : 0;
}

}  // namespace

nlohmann::json PackageJson(const PackageOutcome& package) {
  return {{"name", package.name},
          {"version", package.version},
          {"status", StatusOfPackage(package)},
          {"reason", package.reason},
          {"wheel", package.wheel.string()},
          {"installed", package.installed}};
}

void PrintPackageTable(const PackageOutcomes& packages) {
  std::size_t width = 0;
  for (const PackageOutcome& package : packages) {
    width = std::max(width, package.name.size() + package.version.size() + 1);
  }
  for (const PackageOutcome& package : packages) {
    if (package.status == PackageOutcome::kPresent && !log::IsVerbose()) continue;
    const std::string line =
        fmt::format("  {:<{}}  {:<7}  {}", package.name + " " + package.version, width,
                    StatusOfPackage(package), package.installed ? "installed" : package.reason);
    log::Info(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

bool AnyFailed(const PackageOutcomes& packages) {
  return std::ranges::count(packages, PackageOutcome::kFailed, &PackageOutcome::status) != 0;
}

Subcommand RebuildCommand() {
  const auto flags = std::make_shared<RebuildFlags>();
  project::BuildOptions& build = flags->options;
  std::vector<Option> options = {
      {"PACKAGE", "", "Only these (default: all that no longer fit)", &flags->names},
      {"--dry-run", "", "List them, and change nothing", &flags->dry_run},
      {"-o,--output", "DIR", "Keep the wheels there", &flags->output},
      {"--json", "", "Print the result as one JSON object", &flags->json}};
  flags->common.AddTo(options);
  AddScriptOptions(build, options);
  return {.name = "rebuild",
          .summary = "Build and install again the extensions that no longer fit the environment",
          .example = "torchkiln rebuild --dry-run",
          .options = std::move(options),
          .run = [flags] { return RunRebuild(*flags); }};
}

}  // namespace kiln::cli
