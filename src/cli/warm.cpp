#include "cli/warm.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "audit/distributions.h"
#include "audit/subject.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/options.h"
#include "compile/on_demand/warm.h"
#include "package/wheel.h"
#include "toolchain/probe.h"

namespace kiln::cli {
namespace {

struct WarmFlags {
  std::string target;
  std::string list;
  std::string archs;
  std::string python;
  std::string conda_channel;
  bool compiler_only = false;
  bool offline = false;
  bool json = false;
  SessionOptions session;
};

// By the name that pip knows, or by the one that `import` takes.
audit::Subject OpenInstalled(const std::string& name, const toolchain::Python& python) {
  for (const fs::path& folder : python.sys_path) {
    std::vector<fs::path> files;
    for (const audit::Distribution& distribution : audit::FindDistributions(folder)) {
      if (distribution.name != package::NormalizeName(name)) continue;
      for (const package::RecordRow& row : distribution.Record()) files.emplace_back(row.path);
    }
    if (!files.empty()) return audit::OpenFiles(folder, files);
    const fs::path module = folder / ReplaceAll(name, ".", "/");
    std::error_code error;
    if (fs::is_directory(module, error)) return audit::OpenFiles(module, ListFiles(module));
    for (const std::string& suffix : Strings{python.extension_suffix, ".abi3.so", ".so"}) {
      if (toolchain::Present(module.string() + suffix))
        return audit::OpenSubject(module.string() + suffix, folder);
    }
  }
  throw InputError(fmt::format("{} is neither a file nor a package that is installed for {}", name,
                               python.executable.string()),
                   "give a wheel, a variant's folder, a library or a package's name; --python "
                   "names another environment");
}

audit::Subject OpenTarget(const WarmFlags& flags, store::Store& store, const Environment& env) {
  const bool is_path = toolchain::Present(flags.target) || Contains(flags.target, "/") ||
                       flags.target.empty() || flags.target.ends_with(".whl") ||
                       flags.target.ends_with(".so");
  if (is_path) return audit::OpenSubject(flags.target, "/site-packages");
  return OpenInstalled(flags.target, toolchain::FindPython(store, flags.python, env));
}

std::vector<int> GpusToWarm(const WarmFlags& flags, store::Store& store, const Environment& env) {
  const toolchain::CudaArchs archs =
      flags.archs.empty() || toolchain::MeansNative(flags.archs)
          ? audit::FindGpus(store, toolchain::FindPython(store, flags.python, env), env).nvidia
          : toolchain::ParseCudaArchs(flags.archs, "--arch");
  if (archs.empty())
    throw InputError("there is no GPU here to compile for", "name one, as in --arch 9.0");
  std::vector<int> gpus;
  for (const toolchain::CudaArch& arch : archs) gpus.push_back(arch.number);
  return gpus;
}

int RunWarm(const WarmFlags& flags) {
  compile::WarmPlan plan;
  if (!flags.list.empty() && flags.list != "all") plan.listed = ReadKernelList(flags.list);
  Environment env = CurrentEnvironment();
  Session session(flags.session, env);
  const audit::Subject subject = OpenTarget(flags, session.store(), env);
  if (audit::Count(subject.unreadable, audit::Severity::kError) != 0) {
    throw InputError(subject.unreadable[0].file + ": " + subject.unreadable[0].message,
                     subject.unreadable[0].hint);
  }
  audit::KernelCensus census;
  std::vector<kernels::Unit> units;
  for (const auto& file : subject.files) {
    if (!file->elf) continue;
    census.Add(*file);
    for (kernels::Unit& unit : kernels::ReadUnits(*file->elf)) units.push_back(std::move(unit));
  }
  if (plan.listed) WarnOfUnknownKernels(*plan.listed, census);

  std::map<std::string, toolchain::DeviceCompiler> compilers;
  plan.compiler_for = [&](const kernels::Unit& unit) {
    if (compilers.contains(unit.compiler)) return compilers.at(unit.compiler);
    std::optional<toolchain::DeviceCompiler> found =
        toolchain::FindDeviceCompiler(unit.compiler, env);
    if (!found && flags.offline) throw compile::NoCompilerError(unit);
    if (!found)
      found = toolchain::InstallDeviceCompiler(session.store(), unit.compiler, env,
                                               flags.conda_channel);
    return compilers[unit.compiler] = *found;
  };
  compile::Warmed warmed{census.waiting};
  if (flags.compiler_only) {
    std::ranges::for_each(units, plan.compiler_for);
  } else if (!census.waiting.empty()) {
    plan.gpus = GpusToWarm(flags, session.store(), env);
    warmed = compile::WarmKernels(session.engine(), units, plan);
  }
  const bool none_is_covered = !warmed.uncovered.empty() && warmed.waiting == census.waiting;
  census.waiting = warmed.waiting;

  const std::string summary = session.Finish();
  if (flags.json) {
    const engine::Totals totals = session.engine().totals();
    PrintJson({{"kernels", KernelsJson(census)},
               {"steps", {{"run", totals.run}, {"cached", totals.cached}}}});
    std::fflush(stdout);
  }
  if (none_is_covered) throw InputError(warmed.uncovered[0].what(), warmed.uncovered[0].hint());
  for (const Error& error : warmed.uncovered) log::Warn(error.what(), error.hint());
  for (const Error& error : warmed.failures) log::Fail(error.what(), error.hint());
  log::Info(fmt::format("{} of {} ready {}", census.all.size() - census.waiting.size(),
                        audit::Counted(census.all.size(), "kernel"), summary));
  return warmed.failures.empty() ? 0 : 1;
}

}  // namespace

nlohmann::json KernelsJson(const audit::KernelCensus& census) {
  return {{"total", census.all.size()}, {"compiled", census.all.size() - census.waiting.size()}};
}

void WarnOfUnknownKernels(const kernels::KernelNames& listed, const audit::KernelCensus& census) {
  Strings unknown;
  std::ranges::set_difference(listed, census.all, std::back_inserter(unknown));
  if (unknown.empty()) return;
  log::Warn(fmt::format("--kernels lists {} that it does not have: {}",
                        audit::Counted(unknown.size(), "kernel"), audit::ListSome(unknown, 2)),
            "that is harmless if they are another package's; otherwise record the list again with "
            "this source and --arch");
}

Subcommand WarmCommand() {
  const auto flags = std::make_shared<WarmFlags>();
  std::vector<Option> options = {
      {"TARGET", "", "A wheel, a variant's folder, a library or an installed package",
       &flags->target, true},
      {"--kernels", "FILE", "Only the kernels that FILE lists (default: all)", &flags->list},
      {"--arch", "LIST", "The GPUs to compile for, such as '8.0;9.0' (default: those here)",
       &flags->archs},
      {"--python", "PATH", "The environment that has the package (default: the active one)",
       &flags->python},
      {"--compiler-only", "", "Install their nvcc if it is missing, and compile nothing",
       &flags->compiler_only},
      {"--conda-channel", "URL", "Channel to take nvcc from (default: conda-forge)",
       &flags->conda_channel},
      {"--offline", "", "Download nothing", &flags->offline},
      {"--json", "", "Print the result as one JSON object", &flags->json}};
  flags->session.AddTo(options);
  return {.name = "warm",
          .summary = "Compile the kernels that a build with --kernels on-demand left waiting",
          .example = "torchkiln warm flash-attn --kernels used.txt --arch 9.0",
          .options = std::move(options),
          .run = [flags] { return RunWarm(*flags); }};
}

}  // namespace kiln::cli
