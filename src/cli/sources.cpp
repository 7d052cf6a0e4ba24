#include "cli/sources.h"

#include <algorithm>

#include "base/log.h"
#include "project/pipeline.h"
#include "project/python/editable.h"
#include "project/schedule.h"

namespace kiln::cli {
namespace {

using project::environment::EnvironmentRequest;
using project::environment::PackageOutcome;

// One that is no package itself stands for what it locks.
bool IsUvProjectOrLock(const fs::path& path) {
  if (path.filename() == "uv.lock") return true;
  const std::string name = path.filename();
  if (name.starts_with("pylock.") && name.ends_with(".toml")) return true;
  return Contains(TryReadFile(path / "uv.lock").value_or(""), "source = { virtual = \".\" }") &&
         !fs::exists(path / "setup.py") && !fs::exists(path / "build.toml");
}

// Those of "name[a,b]>=1" or "name[a] @ URL".
Strings ExtrasOf(const std::string& source) {
  const std::size_t open = source.find_first_of("[/:;");
  if (open == std::string::npos || source[open] != '[' || fs::exists(source)) return {};
  return SplitAny(source.substr(open + 1, source.find(']') - open - 1), ", ");
}

void ApplyOwnSettings(const std::string& source, project::BuildOptions& options) {
  if (!fs::is_directory(source)) return;
  const Settings settings(source);
  for (const auto& [name, value] : settings.Table("env")) {
    if (!CurrentEnvironment().contains(name)) options.env.emplace(name, value);
  }
  for (const std::string& pattern : settings.List("exclude")) {
    options.python.exclude.push_back(pattern);
  }
  if (const TomlValue* arch = settings.Find("arch")) {
    options.toolchain.settings_archs = settings.Text("arch");
    options.toolchain.settings_place = arch->place();
  }
}

void AddPackages(const PackageOutcomes& packages, BuildOutcome& outcome) {
  for (const PackageOutcome& package : packages) {
    if (!package.wheel.empty()) outcome.outputs.push_back(package.wheel);
    outcome.packages.push_back(package);
  }
  outcome.failed = outcome.failed || AnyFailed(packages);
}

BuildOutcome BuildCells(const project::Context& context, const project::CellBuild& build) {
  BuildOutcome outcome{.cells = project::BuildMatrix(context, build)};
  for (const project::MatrixCell& cell : outcome.cells) {
    outcome.outputs.insert(outcome.outputs.end(), cell.outputs.begin(), cell.outputs.end());
    outcome.failed = outcome.failed || cell.status == project::MatrixCell::Status::kFailed;
  }
  return outcome;
}

BuildOutcome BuildOneSource(const project::Context& context) {
  if (project::IsMatrix(context.options, project::KindOf(context.options.source))) {
    return BuildCells(context, project::Build);
  }
  return {project::Build(context)};
}

BuildOutcome BuildPackages(const project::Context& context, const EnvironmentRequest& request) {
  const auto build = [&](const project::Context& target) {
    BuildOutcome outcome;
    AddPackages(project::environment::BuildEnvironment(target, request), outcome);
    return outcome;
  };
  if (!project::IsMatrix(context.options, project::SourceKind::kPython)) return build(context);
  return BuildCells(context, [&](const project::Context& cell) {
    BuildOutcome outcome = build(cell);
    if (outcome.failed) throw Error("not every package could be built");
    return outcome.outputs;
  });
}

bool IsEditable(const project::BuildOptions& options) {
  return options.env.contains(project::python::kEditableVariable);
}

// The wheel is built from source whatever the index has, and its dependencies follow.
void InstallOneSource(const project::Context& context, bool no_dependencies,
                      BuildOutcome& outcome) {
  const std::string& source = context.options.source;
  const EnvironmentRequest request{
      .sources = {{.wanted = {.text = outcome.outputs.back(), .extras = ExtrasOf(source)},
                   .origin = source,
                   .editable = IsEditable(context.options)}},
      .install = true,
      .no_dependencies = no_dependencies,
      .keeps_ready_wheels = false};
  project::BuildOptions options = context.options;
  options.env.erase(project::python::kEditableVariable);
  options.python = {};  // Its patches and settings are not for its dependencies.
  AddPackages(project::environment::BuildEnvironment(
                  {options, context.env, context.store, context.engine, context.compiler}, request),
              outcome);
}

}  // namespace

void SourceList::AddTo(std::vector<Option>& options) {
  options.at(0).target = &sources_;
  options.at(0).required = false;
  options.at(0).help += "; or several";
  options.insert(options.begin() + 1,
                 {"-r,--requirement", "FILE",
                  "Build what a requirements file, uv.lock or pylock.toml lists", &files_});
  AddGroup(options, "Python packages and build scripts",
           {{"--no-deps", "", "Leave out the dependencies of packages", &no_dependencies_}});
}

void SourceList::Resolve(ProjectFlags& flags) {
  if (sources_.empty() && files_.empty()) {
    if (!fs::exists("uv.lock")) {
      throw InputError("SOURCE is required", "name what to build, or a list of that with -r FILE");
    }
    files_.emplace_back("uv.lock");
  }
  // Least of all is its name to be looked up in an index.
  for (const std::string& source : sources_) {
    if (!source.ends_with(".txt") || Contains(source, "://") || fs::is_directory(source)) continue;
    throw InputError(source + " is a text file, which is no SOURCE",
                     source.ends_with("CMakeLists.txt")
                         ? "name its folder, or put `torchkiln run --` before your cmake commands"
                         : "for a list of requirements, write -r " + source);
  }
  std::ranges::copy_if(sources_, std::back_inserter(files_), IsUvProjectOrLock);
  std::erase_if(sources_, IsUvProjectOrLock);
  if (sources_.size() == 1 && files_.empty()) {
    flags.options.source = sources_[0];
    flags.Resolve();
    return;
  }
  if (!flags.options.python.patches.empty() || flags.editable || flags.common.real_paths) {
    throw InputError("--patch, -e and --real-paths are for one SOURCE",
                     "build that one by itself first");
  }
  for (const std::string& source : Strings(sources_)) {
    ProjectFlags own = flags;
    own.options.source = source;
    if (own.Resolve() == project::SourceKind::kPython) continue;
    others_.push_back(own);
    std::erase(sources_, source);
  }
  for (std::string& file : files_) {
    const fs::path path = file == "-" ? "/dev/stdin" : file;
    if (path != "/dev/stdin" && !IsWithin(path, "/dev/fd") && !fs::is_fifo(path)) continue;
    // Without a folder, so that the files that it includes are looked for in the current one.
    file = "<" + path.filename().string() + ">";
    texts_[file] = ReadTextFile(path);
  }
  const fs::path first = files_.empty() ? fs::current_path() : Absolute(files_[0]);
  const bool in_project = first.filename() == "uv.lock" || first.filename() == "pyproject.toml";
  flags.ResolveWith(Settings(), in_project ? first.parent_path() : first);
}

EnvironmentRequest SourceList::RequestOfPackages(bool install) const {
  EnvironmentRequest request{
      .files = files_, .texts = texts_, .install = install, .no_dependencies = no_dependencies_};
  for (const std::string& source : sources_) {
    request.sources.push_back({{source}, [source](project::BuildOptions& options) {
                                 ApplyOwnSettings(source, options);
                               }});
  }
  return request;
}

BuildOutcome SourceList::Build(const project::Context& context) const {
  const bool install = context.options.python.install || IsEditable(context.options);
  if (!context.options.source.empty()) {
    BuildOutcome outcome = BuildOneSource(context);
    if (install && !outcome.outputs.empty()) InstallOneSource(context, no_dependencies_, outcome);
    return outcome;
  }
  if (others_.empty()) return BuildPackages(context, RequestOfPackages(install));

  std::vector<BuildOutcome> parts(others_.size() + 1);
  const auto build_part = [&](std::size_t i) {
    if (i < others_.size()) {
      const project::BuildOptions& options = others_[i].options;
      Environment env = context.env;
      for (const auto& [name, value] : options.env) env[name] = value;
      return BuildOneSource({options, env, context.store, context.engine, context.compiler});
    }
    const bool has_packages = !sources_.empty() || !files_.empty();
    return has_packages ? BuildPackages(context, RequestOfPackages(install)) : BuildOutcome();
  };
  std::vector<project::ScheduledBuild> builds;
  builds.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    builds.push_back({.run = [&, i] {
      try {
        parts[i] = build_part(i);
      } catch (const Error& error) {
        const std::string lead = i < others_.size() ? others_[i].options.source + ": " : "";
        log::Fail(lead + error.what(), error.hint());
        parts[i].failed = true;
      }
    }});
  }
  project::RunBuilds(context.engine, builds);
  BuildOutcome whole{.packages = parts.back().packages};
  for (const BuildOutcome& part : parts) {
    whole.outputs.insert(whole.outputs.end(), part.outputs.begin(), part.outputs.end());
    whole.cells.insert(whole.cells.end(), part.cells.begin(), part.cells.end());
    whole.failed = whole.failed || part.failed;
  }
  return whole;
}

}  // namespace kiln::cli
