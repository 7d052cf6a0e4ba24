#include "toolchain/python.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

constexpr const char* kChoosePython =
    "activate the environment that has Torch, or name its interpreter with --python";

// The `name=value` lines of data/probe_python.py.
class PythonFacts {
 public:
  explicit PythonFacts(std::string_view answer) {
    for (const std::string& line : SplitAny(answer, "\n")) {
      const std::size_t equals = line.find('=');
      if (equals == std::string::npos) continue;  // A sitecustomize that prints.
      values_[line.substr(0, equals)].push_back(line.substr(equals + 1));
    }
  }

  Strings All(const std::string& name) const {
    return values_.contains(name) ? values_.at(name) : Strings{};
  }
  std::string operator[](const std::string& name) const {
    return values_.contains(name) ? values_.at(name).back() : "";
  }

 private:
  std::map<std::string, Strings> values_;
};

std::string HowToInstall(const std::string& version) {
  return fmt::format("`torchkiln build --python-version {}` installs one", version);
}

// The active environment's interpreter if it has that version, else one on PATH.
fs::path LocateVersion(const std::string& version, const Environment& env) {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const fs::path prefix = Lookup(env, variable);
    const fs::path inside = prefix / "bin" / ("python" + version);
    if (!prefix.empty() && Present(inside)) return Absolute(inside);
  }
  if (const auto found = FindProgram("python" + version, env)) return Absolute(*found);
  throw InputError(fmt::format("--python: there is no python{} on PATH", version),
                   HowToInstall(version));
}

fs::path LocateInterpreter(const std::string& requested, const Environment& env) {
  if (!requested.empty()) {
    const fs::path inside = Absolute(requested) / "bin/python";
    if (Present(inside)) return inside;
    if (IsPythonVersion(requested)) return LocateVersion(requested, env);
    if (const std::optional<fs::path> found = FindProgram(requested, env)) return Absolute(*found);
    throw InputError(
        fmt::format("--python: there is no interpreter at '{}'", requested),
        "give a path to python or to a virtual environment, or a version such as 3.12");
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const fs::path prefix = Lookup(env, variable);
    if (!prefix.empty() && Present(prefix / "bin/python")) return Absolute(prefix / "bin/python");
  }
  for (const char* name : {"python3", "python"}) {
    if (const std::optional<fs::path> found = FindProgram(name, env)) return Absolute(*found);
  }
  throw InputError("there is no Python on PATH", kChoosePython);
}

ProbeResult AskInterpreter(const fs::path& executable, const std::string& requested,
                           const Environment& env) {
  const ProcessResult result = RunProcess(
      {.argv = {executable, "-B", "-c", std::string(Embedded("toolchain/data/probe_python.py"))},
       .env = env,
       .timeout_seconds = 120});
  const PythonFacts facts(result.out);
  if (!result.ok() || facts["version"].empty()) {
    throw InputError(fmt::format("{} is not a working Python 3.9 or newer\n{}", executable.string(),
                                 Trim(result.err)),
                     IsPythonVersion(requested) ? HowToInstall(requested) : kChoosePython);
  }
  ProbeResult probe{.answer = result.out, .watched = {executable}};
  for (const std::string& path : facts.All("watch")) probe.watched.emplace_back(path);
  // A launcher such as pyenv's may start another interpreter next time.
  probe.lasting = Resolved(facts["executable"]) == Resolved(executable);
  return probe;
}

Torch ReadTorch(const PythonFacts& facts) {
  Torch torch{.full_version = facts["torch_version"],
              .version = Version::Leading(facts["torch_version"]),
              .root = facts["torch_root"],
              .cxx11_abi = facts["torch_cxx11_abi"] == "1",
              .cuda = Version::Leading(facts["torch_cuda"]),
              .hip = Version::Leading(facts["torch_hip"]),
              .xpu = Version::Leading(facts["torch_xpu"])};
  if (!torch.cuda.empty()) torch.cuda_archs = ParseCudaArchs(facts["torch_archs"], "Torch");
  if (!torch.hip.empty()) torch.rocm_archs = ParseRocmArchs(facts["torch_archs"], "Torch");
  return torch;
}

}  // namespace

bool IsPythonVersion(std::string_view text) {
  if (text.ends_with('t')) text.remove_suffix(1);
  return text.starts_with("3.") && Version::Parse(text).value_or(Version{}).parts.size() == 2;
}

const Torch& Python::RequireTorch() const {
  if (torch) return *torch;
  throw InputError(fmt::format("Torch is not installed for {}", executable.string()),
                   kChoosePython);
}

Python FindPython(store::Store& store, const std::string& requested, const Environment& env) {
  const fs::path executable = LocateInterpreter(requested, env);
  Strings key = {std::string(Embedded("toolchain/data/probe_python.py")), executable};
  for (const char* name :
       {"PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONUSERBASE", "HOME"}) {
    key.push_back(Lookup(env, name));
  }
  if (!Lookup(env, "PYTHONPATH").empty()) key.push_back(fs::current_path());  // It may be relative.
  const PythonFacts facts(
      Remember(store, key, [&] { return AskInterpreter(executable, requested, env); }));

  Python python{.executable = facts["executable"],
                .version = Version::Leading(facts["version"]),
                .prefix = facts["prefix"],
                .base_prefix = facts["base_prefix"],
                .site_packages = facts["site_packages"],
                .include_dir = facts["include_dir"],
                .library_dir = facts["library_dir"],
                .extension_suffix = facts["extension_suffix"],
                .python_tag = facts["python_tag"],
                .abi_tag = facts["abi_tag"],
                .platform_tag = facts["platform_tag"],
                .machine = facts["machine"],
                .glibc = Version::Leading(facts["glibc"]),
                .distributions = facts.All("distribution"),
                .stamp = HashBytes(Join(facts.All("identity"), "\n"))};
  for (const std::string& folder : facts.All("sys_path")) python.sys_path.emplace_back(folder);
  std::ranges::sort(python.distributions);
  if (!facts["torch_version"].empty()) python.torch = ReadTorch(facts);
  return python;
}

}  // namespace kiln::toolchain
