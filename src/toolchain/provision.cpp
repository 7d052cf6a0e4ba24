#include "toolchain/provision.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/http.h"
#include "base/log.h"

namespace kiln::toolchain {
namespace {

constexpr int kPortableGcc = 13;  // What data/make_portable.sh is written for.

std::string CondaSystem(const Python& python) {
  return python.machine == "x86_64" ? "linux-64" : "linux-" + python.machine;
}

Version PinnedVersion(const Pins& pins, std::string_view name_start) {
  const auto found =
      std::ranges::find_if(pins, [&](const Pin& pin) { return pin.name.starts_with(name_start); });
  return found == pins.end() ? Version{} : Version::Leading(found->version);
}

// The Hub's loader also refuses a variant made with a newer minor version than Torch's.
void CheckCudaFits(const Combination& wanted, const Version& of_torch) {
  if (!of_torch.empty() && wanted.cuda[0] == of_torch[0] && wanted.cuda[1] <= of_torch[1]) return;
  throw Unavailable(fmt::format("this Torch {} is built {}", wanted.torch.Text(),
                                of_torch.empty() ? "without CUDA" : "for CUDA " + of_torch.Text()),
                    "--torch-index names an index with other builds of Torch");
}

bool IsInstalled(const Pin& pin, const Python& python) {
  const auto plain = [](const std::string& text) {
    return ReplaceAll(ReplaceAll(ToLower(text), "-", "_"), ".", "_");
  };
  const std::string wanted = plain(fmt::format("{}-{}.dist-info", pin.name, pin.version));
  return std::ranges::count(python.distributions, wanted, plain) > 0;
}

}  // namespace

LockFile::Mode ProvisionPolicy::LockMode() const {
  if (locked) return LockFile::Mode::kLocked;
  return offline ? LockFile::Mode::kOffline : LockFile::Mode::kExtend;
}

std::string Combination::Label() const {
  Strings parts;
  if (!python.empty()) parts.push_back("py" + python.Compact());
  if (!torch.empty()) parts.push_back("torch" + torch.Compact());
  if (!cuda.empty() || !backend.empty())
    parts.push_back(cuda.empty() ? backend : "cu" + cuda.Compact());
  return parts.empty() ? "default" : Join(parts, "-");
}

Provisioner::Provisioner(store::Store& store, const Environment& env, const std::string& python,
                         ProvisionPolicy policy)
    : store_(store),
      env_(env),
      policy_(std::move(policy)),
      base_(FindPython(store, python, env)),
      lock_(policy_.lock_file, policy_.LockMode()),
      installer_(store, env, base_, policy_.offline) {}

Pins Provisioner::PinConda(const Strings& specs) {
  const std::string channel = policy_.conda_channel.empty() ? "conda-forge" : policy_.conda_channel;
  return lock_.Pinned(
      fmt::format("{} {}: {}", http::Redact(channel), CondaSystem(base_), Join(specs, " ")),
      [&] { return installer_.ResolveConda(specs, channel); });
}

Pins Provisioner::PinWheels(const Strings& requirements, const Version& python,
                            const std::string& index, bool with_dependencies) {
  return lock_.Pinned(
      fmt::format("{} cp{} {}: {}", index.empty() ? "pypi" : http::Redact(index), python.Compact(),
                  base_.machine, Join(requirements, " ")),
      [&] { return installer_.ResolveWheels(requirements, python, index, with_dependencies); });
}

// Returns the CUDA version that this Torch is built for, which its dependencies tell.
Version Provisioner::ResolveTorch(Resolution& resolution) {
  Combination& chosen = resolution.combination;
  if (chosen.torch.empty() && chosen.python.empty()) {
    if (!base_.torch) return chosen.cuda;
    chosen.torch = base_.torch->version;
    return base_.torch->cuda;
  }
  if (chosen.torch.empty()) chosen.torch = base_.RequireTorch().version;
  if (Contains(policy_.torch_index, "{compute}") && chosen.backend != "cpu" &&
      chosen.cuda.empty()) {
    throw InputError("--torch-index has {compute}, so it needs a CUDA version", "add --cuda");
  }
  resolution.torch_index = ReplaceAll(policy_.torch_index, "{compute}",
                                      chosen.cuda.empty() ? "cpu" : "cu" + chosen.cuda.Compact());
  const std::string version = chosen.torch.Text() + (chosen.torch.parts.size() < 3 ? ".*" : "");
  resolution.torch = PinWheels({"torch==" + version, "numpy"},
                               chosen.python.empty() ? base_.version : chosen.python,
                               resolution.torch_index, true);
  const auto torch = std::ranges::find(resolution.torch, "torch", &Pin::name);
  if (torch != resolution.torch.end()) chosen.torch = Version::Leading(torch->version);
  const Version runtime = PinnedVersion(resolution.torch, "nvidia-cuda-runtime");
  return runtime.empty() ? runtime : runtime.MajorMinor();
}

Resolution Provisioner::Resolve(const Combination& combination) {
  Resolution resolution{combination};
  Combination& chosen = resolution.combination;
  const Version torch_cuda = ResolveTorch(resolution);
  if (chosen.backend == "cuda" || chosen.backend.empty()) {
    if (chosen.cuda.empty() && !resolution.torch.empty()) chosen.cuda = torch_cuda;
    if (!chosen.cuda.empty() || (chosen.backend == "cuda" && !resolution.torch.empty())) {
      CheckCudaFits(chosen, torch_cuda);
      resolution.cuda =
          PinConda({"cuda-version=" + chosen.cuda.MajorMinor().Text(), "cuda-nvcc-impl"});
    }
  }
  if (!chosen.python.empty()) resolution.python = PinConda({"python=" + chosen.python.Text()});
  return resolution;
}

fs::path Provisioner::InstallCompiler(int newest_accepted) {
  const std::string system = CondaSystem(base_);
  const int major = policy_.portable ? kPortableGcc : std::min(newest_accepted, kPortableGcc);
  const Pins gcc = PinConda(
      {fmt::format("gxx_impl_{}={}", system, major), fmt::format("sysroot_{}=2.28", system)});
  if (!policy_.portable) return installer_.InstallConda(fmt::format("gcc{}", major), gcc);
  const fs::path old =
      installer_.InstallConda("gcc7-libraries", PinConda({"libstdcxx-ng=7.5", "libgcc-ng=7.5"}));
  return installer_.InstallConda(
      "gcc-portable", gcc, Embedded("toolchain/data/make_portable.sh"),
      {old, std::string(Embedded("toolchain/data/portable_shims.cpp.in"))});
}

// The machine's own compiler is used unless it is not portable, or nvcc accepts none that is here.
void Provisioner::ProvideCompiler(const Resolution& resolution, Provisioned& provisioned) {
  Environment env = env_;
  for (const auto& [name, value] : provisioned.env) env[name] = value;
  std::optional<CudaToolkit> cuda;
  if (!resolution.cuda.empty()) {
    cuda = FindCuda(store_, FindPython(store_, provisioned.python, env), env);
  }
  if (!policy_.portable) {
    try {
      FindHostCompiler(store_, env, cuda ? &*cuda : nullptr);
      return;
    } catch (const InputError& error) {
      if (!Lookup(env, "CXX").empty()) throw;
      log::Note(error.what());
    }
  }
  const fs::path bin =
      InstallCompiler(cuda && cuda->newest_gcc != 0 ? cuda->newest_gcc : kPortableGcc) / "bin";
  provisioned.env["CXX"] = bin / (base_.machine + "-conda-linux-gnu-g++");
  provisioned.env["CC"] = bin / (base_.machine + "-conda-linux-gnu-gcc");
}

// Someone may have installed into the environment since.
void Provisioner::RefuseDrift(const Python& python, const Pins& pins) const {
  for (const Pin& pin : pins) {
    if (IsInstalled(pin, python)) continue;
    throw InputError(fmt::format("{} no longer has {} {}, which {} pins", python.prefix.string(),
                                 pin.name, pin.version, policy_.lock_file.string()),
                     "remove that folder, and it is installed again");
  }
}

Provisioned Provisioner::Install(const Resolution& resolution) {
  const Combination& chosen = resolution.combination;
  Python python = base_;
  if (!resolution.python.empty()) {
    const std::string label = "python" + chosen.python.Compact();
    python = FindPython(store_, installer_.InstallConda(label, resolution.python), env_);
  }
  if (!resolution.torch.empty()) {
    const fs::path prefix = installer_.InstallWheels(
        "torch" + chosen.torch.Compact(), resolution.torch, python, resolution.torch_index);
    python = FindPython(store_, prefix, env_);
    RefuseDrift(python, resolution.torch);
  }
  Provisioned provisioned{.python = python.executable};
  if (!resolution.cuda.empty()) {
    provisioned.env["CUDA_HOME"] =
        installer_.InstallConda("cuda" + chosen.cuda.Compact(), resolution.cuda);
  }
  ProvideCompiler(resolution, provisioned);
  return provisioned;
}

fs::path Provisioner::InstallPackage(const std::string& name, const std::string& version) {
  const Pins pins = PinWheels({name + "==" + version}, base_.version, "", false);
  return FindPython(store_, installer_.InstallWheels(name, pins, base_, ""), env_).site_packages;
}

fs::path Provisioner::InstallFromChannel(const std::string& label, const Strings& specs) {
  return installer_.InstallConda(label, PinConda(specs));
}

fs::path Provisioner::InstallFromIndex(const std::string& label, const Strings& requirements) {
  return installer_.InstallIntoPrefix(label, PinWheels(requirements, base_.version, "", false),
                                      base_);
}

fs::path Provisioner::InstallBeside(const std::string& label, const Strings& requirements,
                                    const Strings& constraints) {
  Strings bounds = constraints;
  if (base_.torch) bounds.push_back("torch==" + base_.torch->full_version);
  const std::string request = fmt::format(
      "pypi cp{} {}: {}, with their dependencies{}", base_.version.Compact(), base_.machine,
      Join(requirements, " "), bounds.empty() ? "" : ", given " + Join(bounds, " "));
  Pins pins = lock_.Pinned(
      request, [&] { return installer_.ResolveBeside(requirements, constraints, base_); });
  std::erase_if(pins, [&](const Pin& pin) { return IsInstalled(pin, base_); });
  return pins.empty() ? fs::path() : installer_.InstallIntoPrefix(label, pins, base_);
}

}  // namespace kiln::toolchain
