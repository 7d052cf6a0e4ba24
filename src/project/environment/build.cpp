// What a source needs is known for sure only from its wheel, and whether a ready wheel fits only
// from its files. So this goes in rounds until one changes nothing: choose packages from what is
// known, turn down those that do not fit, build the sources.
//
// For `top`, whose setup.py requires `base`: round 1 builds top; round 2 learns of base, downloads
// its wheel and finds it to be for another Torch; round 3 builds base's sdist; round 4 is the same.

#include "project/environment/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "audit/fit.h"
#include "base/log.h"
#include "package/variant.h"
#include "project/environment/install.h"
#include "project/pipeline.h"
#include "project/schedule.h"
#include "project/script.h"

namespace kiln::project::environment {
namespace {

using source::ChosenPackage;

class EnvironmentBuild {
 public:
  EnvironmentBuild(const Context& context, const EnvironmentRequest& request)
      : context_(context), request_(request), audit_(AuditOptionsFor(context)) {
    for (const RequestedSource& source : request.sources) query_.sources.push_back(source.wanted);
  }

  std::vector<PackageOutcome> Run() {
    do {
      Choose();
    } while (InstallTorchFirst() || TurnDownUnfit() || BuildSources());
    std::vector<PackageOutcome> outcomes = Gather();
    if (request_.install) Install(outcomes);
    return outcomes;
  }

 private:
  void Choose() {
    const source::PackageChoice choice = source::ChoosePackages(
        {audit_.python->executable, context_.env, context_.options.offline}, query_);
    packages_.clear();
    for (const ChosenPackage& package : choice.packages) packages_[package.name] = package;
    provisional_ = choice.provisional;
    index_variables_ = choice.variables;
    for (const std::string& warning : choice.warnings) {
      if (warned_.insert(warning).second) log::Warn(warning);
    }
  }

  // `names`, and all that they need once installed.
  std::set<std::string> WithNeeds(Strings names) const {
    std::set<std::string> all;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!all.insert(names[i]).second) continue;
      const Strings& needs = packages_.at(names[i]).needs;
      names.insert(names.end(), needs.begin(), needs.end());
    }
    return all;
  }

  // "" if it has none, or none yet.
  std::string WheelOf(const ChosenPackage& package) const {
    if (package.kind == "wheel") return package.place;
    const std::lock_guard lock(mutex_);
    const auto built = query_.built.find(package.place);
    return package.kind == "source" && built != query_.built.end() ? built->second : "";
  }

  bool HasFailed(const ChosenPackage& package) const {
    const std::lock_guard lock(mutex_);
    return package.kind == "failed" || failures_.contains(package.place);
  }

  // Everything else is audited and built against it.
  bool InstallTorchFirst() {
    if (audit_.python->torch || !packages_.contains("torch")) return false;
    std::vector<WheelToInstall> wheels;
    for (const std::string& name : WithNeeds({"torch"})) {
      const ChosenPackage& package = packages_.at(name);
      if (package.kind == "wheel") wheels.push_back({package.place, package.origin});
      if (package.kind != "wheel" && package.kind != "installed") return false;
    }
    if (wheels.empty()) return false;
    if (!request_.install) {
      throw InputError("these packages need Torch, which is not installed",
                       "install it first, or pass --install");
    }
    InstallWheels(*audit_.python, wheels, context_.env);
    audit_ = AuditOptionsFor(context_);
    return true;
  }

  bool TurnDownUnfit() {
    const std::size_t known = query_.unfit.size();
    const std::vector<audit::Distribution> installed = audit::InstalledPackages(*audit_.python);
    for (const auto& [name, package] : packages_) {
      const bool is_wheel = package.kind == "wheel";
      const std::string key = is_wheel ? fs::path(package.place).filename().string() : name;
      if (IsJustBuilt(package)) continue;
      if ((!is_wheel && package.kind != "installed") || !audited_.insert(key).second) continue;
      const auto there = std::ranges::find(installed, name, &audit::Distribution::name);
      std::string why;
      try {
        if (is_wheel) {
          why = audit::WhyWheelDoesNotFit(package.place, audit_, package.has_sdist);
        } else if (there != installed.end()) {
          why = audit::WhyInstalledDoesNotFit(*there, audit_);
        }
      } catch (const InputError& error) {
        why = error.what();
      }
      if (why.empty()) continue;
      if (is_wheel && !package.from_index) {
        Fail(package, Error(fmt::format("{} does not fit: {}", key, why)));
      } else {
        log::Note(fmt::format("{}{} does not fit: {}", is_wheel ? "" : "the installed ", key, why));
        query_.unfit[key] = why;
      }
    }
    return query_.unfit.size() != known;
  }

  void Fail(const ChosenPackage& package, const Error& error) {
    log::Fail(fmt::format("{}: {}", package.name, error.what()), error.hint());
    const std::lock_guard lock(mutex_);
    query_.built[package.place] = "";
    failures_[package.place] = Split(error.what(), '\n')[0];
  }

  // What its build gets to see. A source that it needs only once installed is among that, since it
  // may link to it.
  std::set<std::string> NeededToBuild(const ChosenPackage& package) const {
    Strings names = package.build_needs;
    for (const std::string& name : package.needs) {
      if (packages_.at(name).kind == "source") names.push_back(name);
    }
    if (sees_all_.contains(package.place)) {
      for (const auto& [name, other] : packages_) names.push_back(name);
    }
    std::set<std::string> all = WithNeeds(names);
    all.erase(package.name);
    return all;
  }

  void BuildSource(const ChosenPackage& package, const std::set<std::string>& needed) {
    for (const std::string& name : package.build_needs) {
      if (HasFailed(packages_.at(name))) throw Error(fmt::format("its build needs {}", name));
    }
    BuildOptions options = context_.options;
    if (package.source >= 0 && request_.sources[package.source].adjust) {
      request_.sources[package.source].adjust(options);
    }
    options.source = package.place;
    options.python.origin = package.origin;
    for (const std::string& setting : package.config_settings) {
      options.python.config_settings.push_back(setting);
    }
    for (const std::string& name : needed) {
      const std::string wheel = WheelOf(packages_.at(name));
      if (!wheel.empty()) options.python.build_with.push_back(wheel);
    }
    Environment env = index_variables_;
    env.insert(context_.env.begin(), context_.env.end());
    for (const auto& [name, value] : options.env) env[name] = value;
    const fs::path wheel = Build({options, env, context_.store, context_.engine, context_.compiler,
                                  context_.provisioner})
                               .at(0);
    const std::lock_guard lock(mutex_);
    query_.built[package.place] = wheel;
  }

  // Depth first, so that each comes after those that it needs. A cycle is cut where it closes.
  void Schedule(const ChosenPackage& package,
                std::map<std::string, std::optional<std::size_t>>& seen,
                std::vector<ScheduledBuild>& builds) {
    if (package.kind != "source" || query_.built.contains(package.place)) return;
    if (!seen.emplace(package.name, std::nullopt).second) return;
    std::set<std::string> needed = NeededToBuild(package);
    ScheduledBuild build;
    for (const std::string& name : std::set(needed)) {
      Schedule(packages_.at(name), seen, builds);
      if (!seen.contains(name)) continue;
      if (const std::optional<std::size_t> earlier = seen.at(name)) {
        build.needs.push_back(*earlier);
      } else {
        needed.erase(name);
      }
    }
    const bool may_retry =
        packages_.size() > needed.size() + 1 && !sees_all_.contains(package.place);
    build.run = [this, &package, needed, may_retry] {
      try {
        BuildSource(package, needed);
      } catch (const MissingModule& error) {
        if (!may_retry) return Fail(package, error);
        log::Note(package.name +
                  " lacks a module, and will be tried again with the other packages");
        const std::lock_guard lock(mutex_);
        sees_all_.insert(package.place);
      } catch (const Error& error) {
        Fail(package, error);
      }
    };
    seen[package.name] = builds.size();
    builds.push_back(std::move(build));
  }

  // While the choice is provisional, nothing is built that it might turn out not to have.
  bool CanStartEarly(const ChosenPackage& package) const {
    const auto is_there = [&](const std::string& name) {
      return packages_.at(name).kind == "installed";
    };
    const bool is_unnamed = package.name.find_first_of("/:") != std::string::npos;
    return is_unnamed || (package.is_root && std::ranges::all_of(package.needs, is_there) &&
                          std::ranges::all_of(package.build_needs, is_there));
  }

  bool BuildSources() {
    std::map<std::string, std::optional<std::size_t>> seen;
    std::vector<ScheduledBuild> builds;
    for (const auto& [name, package] : packages_) {
      if (!provisional_ || CanStartEarly(package)) Schedule(package, seen, builds);
    }
    RunBuilds(context_.engine, builds);
    return !builds.empty();
  }

  std::vector<PackageOutcome> Gather() const {
    std::vector<PackageOutcome> outcomes;
    for (const auto& [name, package] : packages_) {
      PackageOutcome outcome{name, package.version, PackageOutcome::kPresent};
      if (package.kind == "failed") {
        log::Fail(fmt::format("{}: {}", name, package.reason));
        outcome = {name, package.version, PackageOutcome::kFailed, package.reason};
      } else if (HasFailed(package)) {
        outcome = {name, package.version, PackageOutcome::kFailed, failures_.at(package.place)};
      } else if (package.kind == "source") {
        outcome = {name, package.version, PackageOutcome::kBuilt, "", WheelOf(package)};
      } else if (package.kind == "wheel") {
        outcome.status = IsJustBuilt(package) ? PackageOutcome::kBuilt : PackageOutcome::kReady;
        if (request_.keeps_ready_wheels) outcome.wheel = KeepReadyWheel(package.place);
      }
      outcomes.push_back(outcome);
    }
    return outcomes;
  }

  fs::path KeepReadyWheel(const fs::path& wheel) const {
    fs::path kept = context_.options.output / wheel.filename();
    if (context_.store.FileDigest(kept) != HashFile(wheel)) {
      WriteFileAtomically(kept, ReadFile(wheel));
    }
    return kept;
  }

  bool IsJustBuilt(const ChosenPackage& package) const {
    return package.source >= 0 && !request_.sources[package.source].origin.empty();
  }

  WheelToInstall ToInstall(const ChosenPackage& package) const {
    if (!IsJustBuilt(package)) return {WheelOf(package), package.origin};
    const RequestedSource& given = request_.sources[package.source];
    return {package.place, given.origin, given.editable};
  }

  void Install(std::vector<PackageOutcome>& outcomes) const {
    std::set<std::string> names;
    for (PackageOutcome& outcome : outcomes) {
      if (!packages_.at(outcome.name).is_root || outcome.status == PackageOutcome::kFailed)
        continue;
      const std::set<std::string> all = WithNeeds({outcome.name});
      const auto failed = std::ranges::find_if(
          all, [&](const std::string& name) { return HasFailed(packages_.at(name)); });
      if (failed == all.end()) {
        names.insert(all.begin(), all.end());
      } else if (outcome.status != PackageOutcome::kPresent) {
        outcome.reason = fmt::format("not installed, since it needs {}", *failed);
        log::Warn(fmt::format("{} is {}", outcome.name, outcome.reason));
      }
    }
    std::vector<WheelToInstall> wheels;
    for (PackageOutcome& outcome : outcomes) {
      const ChosenPackage& package = packages_.at(outcome.name);
      outcome.installed = names.contains(outcome.name) && package.kind != "installed";
      if (outcome.installed) wheels.push_back(ToInstall(package));
    }
    InstallWheels(*audit_.python, wheels, context_.env);
  }

  const Context& context_;
  const EnvironmentRequest& request_;
  const TempDir downloads_ = context_.store.MakeScratch();
  audit::AuditOptions audit_;
  std::map<std::string, ChosenPackage> packages_;  // By name.
  Environment index_variables_;
  bool provisional_ = false;
  std::set<std::string> warned_;
  std::set<std::string> audited_;

  mutable std::mutex mutex_;  // Guards the rest while builds run.
  source::PackageQuery query_{.files = request_.files,
                              .texts = request_.texts,
                              .folder = downloads_.path(),
                              .pip_folder = context_.store.root() / "pip-1",
                              .output = context_.options.output,
                              .keep_installed = request_.install,
                              .no_dependencies = request_.no_dependencies};
  // By place.
  std::map<std::string, std::string> failures_;
  std::set<std::string> sees_all_;  // Those whose build imports what they do not declare.
};

}  // namespace

audit::AuditOptions AuditOptionsFor(const Context& context) {
  const toolchain::Selection& selection = context.options.toolchain;
  audit::AuditOptions options{
      .python = toolchain::FindPython(context.store, selection.python, context.env),
      .env = context.env};
  const toolchain::Backend backend = selection.backend.empty()
                                         ? toolchain::DefaultBackend(*options.python)
                                         : toolchain::ParseBackend(selection.backend);
  if (backend == toolchain::Backend::kCpu) return options;
  const auto [list, origin] = toolchain::RequestedArchs(selection, backend, context.env);
  options.gpus = list.empty() ? audit::FindGpus(context.store, *options.python, context.env)
                              : audit::GpuTargets::Parse(list, origin);
  return options;
}

std::vector<PackageOutcome> BuildEnvironment(const Context& context,
                                             const EnvironmentRequest& request) {
  package::RequireWritableFolder(context.options.output);
  return EnvironmentBuild(context, request).Run();
}

}  // namespace kiln::project::environment
