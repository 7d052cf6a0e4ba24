#include "cli/audit.h"

#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "audit/subject.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/options.h"

namespace kiln::cli {
namespace {

struct AuditCommandFlags : AuditFlags {
  std::string path;
  bool policy_only = false;
};

int RunAudit(AuditCommandFlags flags) {
  store::Store store(store::DefaultRoot(CurrentEnvironment()));
  if (audit::IsEnvironmentFolder(flags.path)) flags.python = flags.path;
  audit::AuditOptions options = flags.Resolve(store);
  options.check_loading = !flags.policy_only;
  if (flags.policy_only && !options.gpus.requested) options.gpus = {};
  const audit::Report report = audit::Audit(flags.path, options);
  if (flags.json) {
    PrintJson(ReportJson(report));
  } else {
    PrintReport(report);
  }
  return ExitStatus(report.findings);
}

}  // namespace

void AuditFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--python", "PATH", "The interpreter or environment (default: the active one)", &python},
       {"--backend", "cuda|rocm|cpu", "Consider only such GPUs", &backend},
       {"--arch", "LIST",
        "The GPUs to launch on, such as '8.0;9.0' or gfx942 (default: those here)", &archs},
       {"--env", "NAME=VALUE", "Set a variable, such as LD_LIBRARY_PATH", &assignments},
       {"--json", "", "Print one JSON object", &json},
       {"-v,--verbose", "", "Show every finding", &verbose}});
}

void AuditFlags::AddPolicyTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--manylinux", "LEVEL", "Hold it to a level, such as manylinux_2_28", &policy.manylinux},
       {"--python-abi", "VERSION", "Hold it to Python's stable ABI, such as 3.9",
        &policy.python_abi},
       {"--torch-stable-abi", "VERSION", "Hold it to Torch's stable ABI, such as 2.10",
        &policy.torch_stable_abi},
       {"--macos", "VERSION", "The oldest macOS it must run on, such as 15.0", &policy.macos}});
}

audit::AuditOptions AuditFlags::Resolve(store::Store& store) const {
  log::SetVerbose(verbose);
  CompileFlags common{.toolchain = {.python = python}, .assignments = assignments};
  common.Resolve(Settings());
  common.UseVenvIn(fs::current_path());
  audit::AuditOptions options{.env = common.env, .policy = audit::ParsePolicy(policy)};
  const audit::GpuTargets requested =
      audit::GpuTargets::Parse(toolchain::MeansNative(archs) ? "" : archs, "--arch");
  try {
    options.python = toolchain::FindPython(store, common.toolchain.python, options.env);
    options.gpus = audit::FindGpus(store, *options.python, options.env);
  } catch (const InputError& error) {
    if (!common.toolchain.python.empty()) throw;
    log::Warn(error.what(), "going on without Python, Torch or a GPU");
  }
  // The driver here says nothing of the machines that the user has in mind.
  if (!requested.nvidia.empty() || !requested.amd.empty()) options.gpus = requested;
  if (!backend.empty()) {
    const toolchain::Backend only = toolchain::ParseBackend(backend);
    if (only != toolchain::Backend::kCuda)
      options.gpus = {.amd = options.gpus.amd, .requested = options.gpus.requested};
    if (only != toolchain::Backend::kRocm) options.gpus.amd.clear();
  }
  return options;
}

Subcommand AuditCommand() {
  const auto flags = std::make_shared<AuditCommandFlags>();
  Subcommand command{
      .name = "audit",
      .summary = "Say whether a wheel, variant, library or environment will load and launch",
      .example = "torchkiln audit dist/my_ops-1.0-cp311-cp311-linux_x86_64.whl --arch '8.0;9.0'",
      .options = {{"PATH", "", "A wheel, a library, or a variant's or environment's folder",
                   &flags->path, true}},
      .run = [flags] { return RunAudit(*flags); }};
  flags->AddTo(command.options);
  flags->AddPolicyTo(command.options);
  command.options.push_back(
      {"--policy-only", "", "Do not check that it loads on this machine", &flags->policy_only});
  return command;
}

}  // namespace kiln::cli
