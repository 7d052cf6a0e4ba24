#include "cli/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "compile/cache/real_paths.h"
#include "project/hub/manifest.h"
#include "project/python/editable.h"
#include "project/single_file.h"

namespace kiln::cli {
namespace {

void FillIfEmpty(std::string& flag, const std::string& setting) {
  if (flag.empty()) flag = setting;
}

bool NamesKernelList(const std::string& value) {
  return !value.empty() && value != "all" && value != "on-demand";
}

void ResolveToolchain(const Settings& settings, const Environment& env,
                      toolchain::Selection& selection) {
  if (Lookup(env, "VIRTUAL_ENV").empty() && Lookup(env, "CONDA_PREFIX").empty()) {
    FillIfEmpty(selection.python, settings.Path("python"));
  }
  const Strings backends = toolchain::BackendNames();
  for (const std::string& name : SplitAny(ToLower(settings.Text("backend")), ",; ")) {
    if (std::ranges::count(backends, name) != 0) continue;
    settings.Find("backend")->Refuse(fmt::format("names '{}', which is no backend", name),
                                     "choose from " + Join(backends, ", "));
  }
  FillIfEmpty(selection.backend, settings.Text("backend"));
  if (const TomlValue* arch = settings.Find("arch")) {
    selection.settings_archs = settings.Text("arch");
    selection.settings_place = arch->place();
  }
}

void ResolveSession(const Settings& settings, SessionOptions& session) {
  if (const TomlValue* jobs = settings.Find("jobs")) {
    if (jobs->Integer() < 1 || jobs->Integer() > kMaxJobs)
      jobs->Refuse(fmt::format("must be from 1 to {}", kMaxJobs));
    session.default_jobs = static_cast<int>(jobs->Integer());
  }
  if (const TomlValue* memory = settings.Find("memory")) {
    const std::string& text = memory->String();
    try {
      session.default_memory_bytes = ParseBudget(text);
    } catch (const InputError& error) {
      memory->Refuse(fmt::format("is wrong: {}", error.what()), error.hint());
    }
  }
}

void ResolveMatrix(const Settings& settings, const std::string& lock, std::string& python,
                   project::BuildOptions& options) {
  toolchain::ProvisionPolicy& policy = options.matrix.policy;
  FillIfEmpty(options.matrix.torch, settings.Text("torch"));
  // Where Torch is installed for the build, or for several versions, so is `--python 3.12`.
  if (const Strings versions = SplitAny(python, ",; ");
      !versions.empty() && std::ranges::all_of(versions, toolchain::IsPythonVersion) &&
      (versions.size() > 1 || !options.matrix.torch.empty())) {
    FillIfEmpty(options.matrix.python, std::exchange(python, ""));
  }
  FillIfEmpty(options.matrix.python, settings.Text("python-version"));
  FillIfEmpty(options.cuda_version, settings.Text("cuda"));
  FillIfEmpty(policy.torch_index, settings.Text("torch-index"));
  FillIfEmpty(policy.conda_channel, settings.Text("conda-channel"));
  policy.portable = policy.portable || settings.Flag("portable", false);
  policy.offline = options.offline;
  policy.lock_file =
      lock.empty() ? ProjectFolder(options.source) / "torchkiln.lock" : Absolute(lock);
}

// An option that would be ignored is a mistake.
void RefuseForeignOptions(const project::BuildOptions& options, project::SourceKind kind) {
  const auto refuse = [&](bool given, const char* option, const char* scope) {
    if (!given) return;
    throw InputError(fmt::format("{} does not apply to {}", option, options.source),
                     fmt::format("it is for {}", scope));
  };
  if (kind != project::SourceKind::kPython) {
    refuse(!options.python.patches.empty(), "--patch", "Python packages");
    refuse(!options.python.config_settings.empty(), "--config-setting", "Python packages");
    refuse(!options.python.exclude.empty(), "--exclude", "Python packages");
    refuse(options.python.install, "--install", "Python packages");
  }
  if (kind == project::SourceKind::kHub) {
    refuse(options.sandbox == "require", "--sandbox=require", "sources that have build scripts");
    refuse(options.label, "--label", "wheels; a variant's name says the same already");
  } else {
    refuse(!options.hub.ops_id.empty(), "--ops-id", "Hub kernels");
    refuse(!options.hub.depends.empty(), "--depend", "Hub kernels");
    refuse(!options.hub.hipify_exclude.empty(), "--hipify-exclude", "Hub kernels");
  }
  if (kind == project::SourceKind::kRecipe) return;
  refuse(!options.recipe.args.empty(), "--arg", "recipes");
  refuse(!options.recipe.inputs.empty(), "--input", "recipes");
  refuse(!options.recipe.checks.empty(), "--check", "recipes");
  refuse(!options.recipe.mirrors.empty(), "--mirror", "recipes");
  refuse(!options.recipe.source.empty(), "--source", "recipes");
  refuse(!options.recipe.system.empty(), "--system", "recipes");
  refuse(!options.rocm_version.empty(), "--rocm", "recipes; set ROCM_PATH to choose a ROCm");
}

// A project may not make any other folder of this machine readable to its scripts.
void ResolveMirrors(const Settings& settings, Strings& mirrors) {
  for (auto [from, to] : settings.Table("mirror")) {
    if (!to.starts_with("https://") && !to.starts_with("http://")) {
      to = fs::weakly_canonical(Absolute(to, settings.folder()));
      if (!IsWithin(to, fs::weakly_canonical(settings.folder()))) {
        settings.Find("mirror")->Require(from).Refuse("is a folder outside the project",
                                                      "give that one with --mirror");
      }
    }
    mirrors.insert(mirrors.begin(), from + "=" + to);  // The last for an address wins.
  }
}

void ResolveEditable(project::SourceKind kind, ProjectFlags& flags) {
  const project::BuildOptions& options = flags.options;
  if (flags.editable) {
    if (kind != project::SourceKind::kPython || !fs::is_directory(options.source) ||
        !options.python.patches.empty() || !options.matrix.torch.empty()) {
      throw InputError("-e takes the folder of a Python package, without --patch or --torch",
                       "for a Hub kernel or a single file, pass --real-paths instead");
    }
    flags.common.real_paths = true;
    flags.common.overrides[project::python::kEditableVariable] = "1";
  } else if (flags.common.real_paths && kind != project::SourceKind::kHub &&
             !project::IsSingleFile(options.source)) {
    throw InputError(
        fmt::format("--real-paths does not apply to {}, which is built in a copy", options.source),
        "pass -e to build the folder of a Python package in place");
  }
}

void ResolveHub(const Settings& settings, project::HubOptions& hub) {
  FillIfEmpty(hub.ops_id, settings.Text("ops-id"));
  if (hub.hipify_exclude.empty()) hub.hipify_exclude = settings.List("hipify-exclude");
  for (const auto& [name, folder] : settings.Table("depend")) {
    // In front, since the last of a name wins.
    hub.depends.insert(hub.depends.begin(),
                       name + "=" + Absolute(folder, settings.folder()).string());
  }
}

}  // namespace

void RefuseBadValues(const project::BuildOptions& options) {
  if (std::ranges::count(Strings{"", "auto", "require", "off"}, options.sandbox) == 0) {
    throw InputError(fmt::format("--sandbox: '{}' is not a mode", options.sandbox),
                     "choose auto, require or off");
  }
  for (const std::string& patch : options.python.patches) {
    std::error_code error;
    if (!fs::is_regular_file(patch, error))
      throw InputError("cannot read the patch " + patch, "check the path after --patch");
    ReadTextFile(patch);  // It refuses one that is too large.
  }
}

void AddScriptOptions(project::BuildOptions& build, std::vector<Option>& options) {
  AddGroup(
      options, "Python packages and build scripts",
      {
          {"--allow-network", "", "Let the project's build scripts use the network",
           &build.allow_network},
          {"--sandbox", "auto|require|off", "Whether build scripts are confined", &build.sandbox},
          {"--offline", "", "Download nothing", &build.offline},
      });
}

void CompileFlags::AddTo(std::vector<Option>& options) {
  AddGroup(
      options, "What to build for",
      {
          {"--python", "PATH", "Interpreter, environment or version (default: the active one)",
           &toolchain.python},
          {"--backend", "cuda|rocm|cpu", "The kind of device (default: Torch's)",
           &toolchain.backend},
          {"--arch", "LIST", "GPUs or architectures, such as H100, '8.0;9.0a;12.0+PTX' or gfx90a",
           &toolchain.archs},
          {"--retarget", "auto|all|off",
           "How far --arch replaces the targets of a build's nvcc calls", &toolchain.retarget},
      });
  AddGroup(
      options, "How to compile",
      {
          {"--env", "NAME=VALUE", "Set a variable for the build; may be repeated", &assignments},
          {"--kernels", "all|on-demand|FILE",
           "Compile kernel templates now, at their first use, or now if FILE lists them", &kernels},
          {"--real-paths", "",
           "Keep your files' paths in __FILE__, line tables and debug information", &real_paths},
          {"--no-prune", "", "Compile Torch's headers whole", &no_prune},
          {"--prune-own-headers", "", "Prune the project's headers too, as for PyTorch itself",
           &prune_own_headers},
          {"--verify", "", "Also compile unpruned, and fail where the results differ", &verify},
      });
  session.AddTo(options);
}

void CompileFlags::Resolve(const Settings& settings) {
  env = CurrentEnvironment();
  for (const auto& [name, value] : settings.Table("env")) {
    if (!env.contains(name)) overrides[name] = value;
  }
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw InputError(fmt::format("--env: '{}' is not NAME=VALUE", assignment),
                       "write it like --env FORCE_CUDA=1");
    }
    overrides[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  if (real_paths) overrides[compile::kRealPathsVariable] = "1";
  for (const auto& [name, value] : overrides) env[name] = value;
  if (verify && no_prune) {
    throw InputError("--verify compares a pruned build with an unpruned one",
                     "leave out --no-prune");
  }
  no_prune = no_prune || (!settings.Flag("prune", true) && !verify && !prune_own_headers);
  prune_own_headers = !no_prune && (prune_own_headers || settings.Flag("prune-own-headers", false));
  ResolveToolchain(settings, env, toolchain);
  ResolveSession(settings, session);
  if (kernels.empty()) {
    const std::string setting = settings.Text("kernels");
    kernels = NamesKernelList(setting) ? settings.Path("kernels") : setting;
  }
}

compile::CompileSettings CompileFlags::compile() const {
  compile::CompileSettings settings{
      .prune = !no_prune, .prune_own_headers = prune_own_headers, .verify = verify};
  settings.kernels.on_demand = !kernels.empty() && kernels != "all";
  if (NamesKernelList(kernels)) settings.kernels.listed = ReadKernelList(kernels);
  return settings;
}

kernels::KernelNames ReadKernelList(const std::string& file) {
  std::error_code error;
  if (!fs::exists(file, error) || fs::is_directory(file, error)) {
    throw InputError(
        fmt::format("--kernels: there is no file {}", file),
        "give all, on-demand, or a file that a run with TORCHKILN_KERNEL_LOG=FILE wrote");
  }
  return kernels::ParseKernelList(ReadTextFile(file), file);
}

void CompileFlags::UseVenvIn(const fs::path& folder) {
  // conda's base environment is active in every shell.
  const bool in_conda =
      !Lookup(env, "CONDA_PREFIX").empty() && Lookup(env, "CONDA_DEFAULT_ENV") != "base";
  if (!Lookup(env, "VIRTUAL_ENV").empty() || in_conda) return;
  std::string& python = toolchain.python;
  if (!python.empty() && !toolchain::IsPythonVersion(python)) return;
  std::error_code error;
  if (fs::exists(folder / ".venv/bin" / ("python" + python), error)) python = folder / ".venv";
}

std::vector<Option> ProjectFlags::Describe() {
  std::vector<Option> all = {
      {"SOURCE", "", "A folder, an sdist, a git URL, a requirement or a .nix file", &options.source,
       true},
      {"-o,--output", "DIR", "Where results go (default: ./dist)", &output},
      {"--json", "", "Print the result as one JSON object", &json},
  };
  common.AddTo(all);
  toolchain::ProvisionPolicy& policy = options.matrix.policy;
  const std::vector<Option> toolchains = {
      {"--torch", "LIST", "Install these Torch versions and build for each", &options.matrix.torch},
      {"--cuda", "LIST", "The same for CUDA", &options.cuda_version},
      {"--python-version", "LIST", "The same for Python", &options.matrix.python},
      {"--portable", "", "Build for manylinux_2_28, whatever this machine runs", &policy.portable},
      {"--lock", "FILE", "Where installed toolchains are pinned (default: torchkiln.lock)", &lock},
      {"--locked", "", "Use only toolchains that the lock file pins", &policy.locked},
      {"--torch-index", "URL", "Package index to take Torch from", &policy.torch_index},
      {"--conda-channel", "URL", "Channel to take compilers from (default: conda-forge)",
       &policy.conda_channel},
  };
  const std::vector<Option> kernels = {
      {"--ops-id", "ID", "Use this id instead of a hash of the sources", &options.hub.ops_id},
      {"--depend", "NAME=DIR", "Where a dependency such as cutlass_3_9 is", &options.hub.depends},
      {"--hipify-exclude", "PATH", "Leave these headers as they are for ROCm",
       &options.hub.hipify_exclude},
  };
  const std::vector<Option> packages = {
      {"-e,--editable", "", "Build a folder in place and install it, with --real-paths", &editable},
      {"--patch", "FILE", "Apply this patch to a copy of the source", &options.python.patches},
      {"-C,--config-setting,--config-settings", "NAME=VALUE", "Pass this to its build backend",
       &options.python.config_settings},
      {"--exclude", "PATTERN", "Leave this out of the copy of a folder", &options.python.exclude},
      {"--install", "", "Install the wheels, with what they need", &options.python.install},
  };
  const std::vector<Option> recipes = {
      {"--arg", "NAME=EXPR", "Pass it this argument", &options.recipe.args},
      {"--input", "NAME=PATH", "Where an input is", &options.recipe.inputs},
      {"--mirror", "FROM=TO", "Fetch addresses that start with FROM from this URL or folder",
       &options.recipe.mirrors},
      {"--source", "PATH", "Use this tree as its src", &options.recipe.source},
      {"--check", "NAME", "Also run this passthru test", &options.recipe.checks},
      {"--system", "NAME", "Plan for another system, such as aarch64-darwin",
       &options.recipe.system},
      {"--rocm", "VERSION", "Plan for this ROCm version", &options.rocm_version},
  };
  AddGroup(all, "Installed toolchains", toolchains);
  AddGroup(all, "Publishing",
           {{"--label", "",
             "Add a label such as +cu130torch2.11 to a wheel's version, and pin that Torch",
             &options.label}});
  AddGroup(all, "Time and memory",
           {{"--shard", "K/N",
             "Only compile this share of the sources into the cache, for a last job", &shard}});
  AddGroup(all, "Hub kernels", kernels);
  AddGroup(all, "Python packages and build scripts", packages);
  AddScriptOptions(options, all);
  AddGroup(all, "Recipes", recipes);
  return all;
}

project::SourceKind ProjectFlags::Resolve() {
  const project::SourceKind kind = project::KindOf(options.source);
  RefuseForeignOptions(options, kind);
  ResolveEditable(kind, *this);
  log::SetVerbose(common.session.verbose);
  ResolveWith(Settings(options.source), fs::current_path());
  return kind;
}

void ProjectFlags::ResolveWith(const Settings& settings, const fs::path& project) {
  RefuseBadValues(options);
  log::SetVerbose(common.session.verbose);
  common.Resolve(settings);
  ResolveMatrix(settings, lock, common.toolchain.python, options);
  common.UseVenvIn(project);
  common.UseVenvIn(fs::current_path());
  FillIfEmpty(output, settings.Path("output"));
  options.output = Absolute(output.empty() ? "dist" : output);
  options.toolchain = common.toolchain;
  options.env = common.overrides;
  options.compile = common.compile();
  options.label = options.label || settings.Flag("label", false);
  ResolveHub(settings, options.hub);
  for (const std::string& pattern : settings.List("exclude"))
    options.python.exclude.push_back(pattern);
  ResolveMirrors(settings, options.recipe.mirrors);
  if (options.python.install && !(options.matrix.torch + options.matrix.python).empty()) {
    throw InputError("--install cannot be used with --torch or --python-version",
                     "those environments are pinned; install the wheel into one of your own");
  }
}

void PrintJson(const nlohmann::json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace kiln::cli
