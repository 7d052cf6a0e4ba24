#include "toolchain/device_compiler.h"

#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "toolchain/install.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

std::vector<fs::path> HomesOnThisMachine(const Environment& env) {
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string home = Lookup(env, variable); !home.empty()) return {Absolute(home)};
  }
  std::vector<fs::path> homes;
  for (const fs::path& nvcc : RealProgramsOnPath("nvcc", env)) {
    homes.push_back(nvcc.parent_path().parent_path());
    homes.push_back(Resolved(nvcc).parent_path().parent_path());
  }
  const fs::path own_prefix = Resolved("/proc/self/exe").parent_path().parent_path();
  for (const fs::path& prefix :
       {fs::path(Lookup(env, "VIRTUAL_ENV")), fs::path(Lookup(env, "CONDA_PREFIX")), own_prefix}) {
    if (prefix.empty()) continue;
    homes.push_back(prefix);
    for (const fs::path& python : ListFolder(prefix / "lib")) {
      if (!python.filename().string().starts_with("python")) continue;
      for (const fs::path& wheel : ListFolder(python / "site-packages/nvidia")) {
        homes.push_back(wheel);
      }
    }
  }
  for (const fs::path& folder : ListFolder("/usr/local")) {
    if (folder.filename().string().starts_with("cuda")) homes.push_back(folder);
  }
  return homes;
}

bool HasVersion(const DeviceCompiler& compiler, const std::string& version) {
  if (!Present(compiler.Cicc()) || !Present(compiler.Ptxas()) || !Present(compiler.Fatbinary())) {
    return false;
  }
  try {
    const std::string answer =
        RunChecked({.argv = {compiler.Ptxas(), "--version"}, .timeout_seconds = 60});
    return Contains(answer, ", V" + version + "\n");
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::optional<DeviceCompiler> FindDeviceCompiler(const std::string& version,
                                                 const Environment& env) {
  std::vector<fs::path> homes = HomesOnThisMachine(env);
  for (const fs::path& prefix : Installer::Installed(store::DefaultRoot(env)))
    homes.push_back(prefix);
  for (const fs::path& home : homes) {
    if (HasVersion({home}, version)) return DeviceCompiler{home};
  }
  return std::nullopt;
}

DeviceCompiler InstallDeviceCompiler(store::Store& store, const std::string& version,
                                     const Environment& env, const std::string& channel) {
  const Installer installer(store, env, FindPython(store, "", env), false);
  const Pins pins =
      installer.ResolveConda({"cuda-nvcc-tools=" + version, "cuda-nvvm-tools=" + version},
                             channel.empty() ? "conda-forge" : channel);
  DeviceCompiler compiler{installer.InstallConda("nvcc" + version, pins)};
  if (!HasVersion(compiler, version)) {
    throw Error(compiler.home.string() + " was installed, but does not hold nvcc " + version,
                "install that version yourself, and name it in CUDA_HOME");
  }
  return compiler;
}

}  // namespace kiln::toolchain
