#include <fmt/core.h>

#include <algorithm>

#include "audit/check.h"
#include "base/error.h"
#include "base/log.h"
#include "package/variant.h"
#include "project/finish_wheel.h"
#include "project/python/built_wheel.h"
#include "project/python/conventions.h"
#include "project/python/installer.h"
#include "project/python/pep517.h"
#include "project/python/python.h"
#include "project/script_sandbox.h"
#include "shim/layout.h"
#include "shim/server.h"
#include "source/patch.h"
#include "source/source.h"

namespace kiln::project::python {
namespace {

constexpr std::size_t kShownLogLines = 60;

// All that is settled before anything is unpacked.
struct PackageBuild {
  const Context& context;
  source::SourceSpec spec;
  toolchain::Toolchain tools;
  source::Source source;
  Environment env;
  std::optional<engine::Confinement> confinement;
};

// All that a build's scripts are given. What its compilers read besides is in their receipts.
Digest KeyOfWheel(const PackageBuild& build) {
  const BuildOptions& options = build.context.options;
  store::Store& store = build.context.store;
  Hasher key;
  key.Add(store.FileDigest(fs::read_symlink("/proc/self/exe")).value_or(Digest()));
  key.Add(build.source.digest).Add(build.spec.subdirectory.native());
  key.Add(build.tools.python.stamp).Add(build.tools.python.executable.native());
  key.Add(build.tools.Describe()).Add(options.toolchain.backend);
  key.Add(fmt::format("{} {} {} {}", build.tools.archs_requested, options.compile.prune,
                      options.compile.verify, build.confinement.has_value()));
  for (const std::string& patch : options.python.patches) {
    key.Add("patch").Add(ReadFile(patch));
  }
  for (const std::string& setting : options.python.config_settings) key.Add("setting").Add(setting);
  for (const auto& [name, value] : build.env) key.Add("variable").Add(name).Add(value);
  return key.Finish();
}

TempDir MakeWorkFolder(store::Store& store) {
  TempDir scratch = store.MakeScratch();
  if (shim::IsPlainPath(scratch.path())) return scratch;
  return TempDir(shim::PlainTemporaryFolder());
}

[[noreturn]] void ThrowBuildFailure(const PackageBuild& build, const std::string& script_log,
                                    const shim::Report& report) {
  // A compiler's own words matter more than the traceback that a build system wraps them in.
  const std::string_view said = Trim(report.failure);
  const bool compiler_failed = !said.empty() && Contains(script_log, SplitLines(said).back());
  if (!log::IsVerbose()) {
    Strings lines = SplitLines(script_log);
    const std::size_t shown = compiler_failed ? 1 : kShownLogLines;
    if (lines.size() > shown) lines.erase(lines.begin(), lines.end() - shown);
    if (compiler_failed && !report.failure_shown) log::Raw(report.failure);
    log::Raw(Join(lines, "\n") + "\n");
  }
  std::string hint = compiler_failed ? report.advice
                                     : AdviceForScript(script_log, build.confinement.has_value(),
                                                       build.context.options.allow_network);
  if (hint.empty() && !log::IsVerbose()) hint = "-v shows all of the build's output";
  throw Error(fmt::format("the build of {} failed", build.spec.Shown()), hint);
}

bool IsGpuSource(const fs::path& file) {
  return file.extension() == ".cu" || file.extension() == ".hip";
}

// A project of C++ alone is no GPU build, though Torch's backend is the default. Nor is one that
// ships its kernels as source, to compile them at run time.
bool ExpectsGpuCode(const PackageBuild& build, bool has_gpu_sources, const package::Wheel& wheel) {
  if (build.tools.backend == toolchain::Backend::kCpu) return false;
  if (!build.context.options.toolchain.backend.empty()) return true;
  const Strings files = wheel.Files();
  const bool compiles_later =
      std::ranges::any_of(files, IsGpuSource) && wheel.name().platform_tag == "any";
  return has_gpu_sources && !compiles_later;
}

// `work` is the scripts' to write in; `own` is ours.
shim::ServerOptions ShimOptions(const PackageBuild& build, const fs::path& top,
                                const fs::path& work, const fs::path& own) {
  shim::ServerOptions options{.env = build.env,
                              .roots = {{"source", top}, {"work", work}},
                              .confinement = build.confinement,
                              .archs_origin = build.tools.archs_origin,
                              .show_failures = !log::IsVerbose()};
  UsePrivateFolders(work, options.env);
  if (build.tools.archs_requested) options.archs = build.tools.cuda_archs;
  const std::string script = TryReadFile(top / build.spec.subdirectory / "setup.py").value_or("");
  for (const std::string& name : ForceBuildVariables(script)) {
    if (options.env.emplace(name, "TRUE").second) {
      log::Note(fmt::format("setting {}=TRUE, so that the project builds from source", name));
    }
  }
  if (options.confinement) {
    options.confinement->writable = {work};
    options.confinement->temporary = options.env.at("TMPDIR");
    std::vector<fs::path>& readable = options.confinement->readable;
    readable.push_back(own);
    readable.insert(readable.end(), build.source.borrowed.begin(), build.source.borrowed.end());
  }
  return options;
}

BuiltWheel BuildFromSource(const PackageBuild& build, const fs::path& work, const fs::path& own) {
  const Context& context = build.context;
  const fs::path top = build.source.copy_to(work / "source");
  for (const std::string& patch : context.options.python.patches) {
    source::ApplyPatch(patch, top, context.env);
  }
  const fs::path project = Absolute(build.spec.subdirectory, top);
  const BuildSystem system = BuildSystem::Read(project, build.spec.Shown());
  if (IsWithin(fs::canonical(project), fs::canonical(work))) MendProjectFile(project);
  const bool has_gpu_sources = std::ranges::any_of(ListFiles(project), IsGpuSource);

  log::Info(fmt::format("Building {} with {}", build.spec.Shown(), build.tools.Describe()));
  shim::Server server(context.engine, context.compiler, ShimOptions(build, top, work, own));
  const WheelResult result =
      BuildWheel(context, build.tools.python,
                 {.project = project,
                  .system = system,
                  .config_settings = context.options.python.config_settings,
                  .env = server.env(),
                  .results = work / "results",
                  .support = own,
                  .prepare = [&](Command command) { return server.Prepare(std::move(command)); }});
  const shim::Report report = server.Finish();
  if (result.wheel.empty()) ThrowBuildFailure(build, result.log, report);

  package::Wheel wheel = package::Wheel::Open(result.wheel);
  MakeTagsHonest(wheel, build.tools.python);
  if (context.options.matrix.policy.portable && wheel.name().platform_tag != "any") {
    // The audit holds the wheel to this tag.
    wheel.Retag("", "", "manylinux_2_28_" + build.tools.python.machine);
  }
  RecordToolchain(wheel, build.tools, ArchsOfAnyKernel(build.tools, report));
  return {.file = wheel.Write(own, package::SourceDateEpoch(context.env)),
          .archs = ArchsOfEveryKernel(build.tools, report),
          .expects_gpu_code = ExpectsGpuCode(build, has_gpu_sources, wheel),
          .receipts = report.receipts};
}

void CheckWheel(const PackageBuild& build, const BuiltWheel& wheel, const fs::path& work) {
  audit::CheckOutput(build.context.store, {.output = wheel.file,
                                           .python = build.tools.python,
                                           .backend = build.tools.backend,
                                           .archs = wheel.archs,
                                           .require_gpu_code = wheel.expects_gpu_code,
                                           .build_folders = {work},
                                           .env = build.env,
                                           .confinement = build.confinement,
                                           .report_to = &build.context.engine});
}

}  // namespace

BuildResult Build(const Context& context) {
  const BuildOptions& options = context.options;
  PackageBuild build{context, source::SourceSpec::Parse(options.source),
                     toolchain::Discover(context.store, options.toolchain, context.env)};
  package::RequireWritableFolder(options.output);
  build.env = ScriptEnvironment(context, build.tools);
  ForceBackend(build.tools.backend, build.env);
  build.confinement = ScriptConfinement(context, build.tools, build.env);
  build.source =
      source::OpenSource(build.spec, {context.store,
                                      {build.tools.python.executable, context.env, options.offline},
                                      {options.output, context.store.root()}});

  const Digest key = KeyOfWheel(build);
  const TempDir work = MakeWorkFolder(context.store);
  const TempDir own = MakeWorkFolder(context.store);
  const std::optional<BuiltWheel> recalled =
      options.allow_network ? std::nullopt : RecallWheel(context, key, own.path());
  if (recalled) log::Info(build.spec.Shown() + " is unchanged since its last build");
  const BuiltWheel wheel = recalled ? *recalled : BuildFromSource(build, work.path(), own.path());
  CheckWheel(build, wheel, work.path());
  if (!recalled && !options.allow_network) RememberWheel(context.store, key, wheel);

  const fs::path output = options.output / wheel.file.filename();
  WriteFileAtomically(output, ReadFile(wheel.file));
  if (options.python.install) {
    InstallWheel(build.tools.python, output, context.env, options.offline);
  }
  return {{output}};
}

}  // namespace kiln::project::python
