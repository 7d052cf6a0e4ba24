#include "project/hub/target.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "project/hub/hub.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

std::string ChooseBackend(const Manifest& manifest, const std::string& requested,
                          const toolchain::Python& python) {
  const auto listed = [&](const std::string& name) {
    return std::ranges::count(manifest.backends, name) > 0;
  };
  const std::string native(toolchain::BackendName(toolchain::DefaultBackend(python)));
  std::string backend = requested.empty() ? native : ToLower(requested);
  if (listed(backend)) return backend;
  if (requested.empty() && (listed("cpu") || manifest.backends.size() == 1)) {
    backend = listed("cpu") ? "cpu" : manifest.backends[0];
    log::Note(fmt::format("{} has no {} backend, so using {}", manifest.name, native, backend));
    return backend;
  }
  throw InputError(fmt::format("{} has no {} backend", manifest.path.string(), backend),
                   "pass --backend with one of " + Join(manifest.backends, ", "));
}

toolchain::Version StableAbiOf(const Manifest& manifest, const std::string& backend) {
  const auto found = manifest.stable_abi.find(manifest.stable_abi.contains("") ? "" : backend);
  return found == manifest.stable_abi.end() ? toolchain::Version{} : found->second;
}

// Sets `tvm_ffi`, and returns the version.
toolchain::Version FindTvmFfi(Target& target) {
  constexpr std::string_view kDistribution = "apache_tvm_ffi-";
  for (const fs::path& site : target.python.sys_path) {
    if (!toolchain::Present(site / "tvm_ffi/include")) continue;
    target.tvm_ffi = site / "tvm_ffi";
    for (const std::string& name : target.python.distributions) {
      if (name.starts_with(kDistribution)) {
        return toolchain::Version::Leading(name.substr(kDistribution.size()));
      }
    }
  }
  throw InputError(
      fmt::format("tvm-ffi is not installed for {}", target.python.executable.string()),
      "install the package apache-tvm-ffi there");
}

std::string ComputeName(const Target& target) {
  const std::optional<toolchain::Torch>& torch = target.python.torch;
  if (target.tools && target.tools->cuda) {
    // The loader passes over a variant of a later minor version than Torch's. What a later nvcc
    // makes does run with Torch's runtime, and the import check shows that no symbol is missing.
    const toolchain::Version& nvcc = target.tools->cuda->version;
    return "cu" + (torch ? std::min(nvcc, torch->cuda) : nvcc).Compact();
  }
  if (target.tools && target.tools->rocm) {
    return "rocm" +
           (torch && !torch->hip.empty() ? torch->hip : target.tools->rocm->version).Compact();
  }
  if (target.backend != "xpu" || !torch || torch->xpu.empty()) return target.backend;
  return fmt::format("xpu{}{}", torch->xpu[0] / 10000, torch->xpu[0] / 100 % 100);  // 20250302
}

std::string NameVariant(Target& target) {
  const bool mac = target.backend == "metal";
  const std::string platform = fmt::format(
      "{}-{}", ComputeName(target), mac ? "aarch64-darwin" : target.python.machine + "-linux");
  if (target.framework == Framework::kTvmFfi) {
    return fmt::format("tvm-ffi{}-{}", FindTvmFfi(target).Compact(), platform);
  }
  const toolchain::Torch& torch = target.python.RequireTorch();
  if (!target.stable_abi.empty()) {
    return fmt::format("torch-stable-abi{}-{}", target.stable_abi.Compact(), platform);
  }
  const char* abi = torch.cxx11_abi ? "cxx11-" : "cxx98-";
  return fmt::format("torch{}-{}{}", torch.version.Compact(), mac ? "" : abi, platform);
}

bool IsPythonOnly(const Manifest& manifest, const std::string& backend) {
  return manifest.framework == Framework::kPythonOnly ||
         std::ranges::count(manifest.kernels, backend, &Section::backend) == 0;
}

// Why the project rules out these versions, or "". An empty version is not checked.
std::string RuledOut(const Manifest& manifest, const std::string& backend,
                     const toolchain::Version& torch, const toolchain::Version& cuda) {
  VersionRange torch_range = manifest.torch;
  torch_range.min = std::max(torch_range.min, StableAbiOf(manifest, backend));
  if (!torch.empty() && !torch_range.Holds(torch)) {
    return fmt::format("{} needs Torch {}, not {}", manifest.path.string(), torch_range.Text(),
                       torch.Text());
  }
  if (!cuda.empty() && !manifest.cuda.Holds(cuda)) {
    return fmt::format("{} needs CUDA {}, not {}", manifest.path.string(), manifest.cuda.Text(),
                       cuda.Text());
  }
  return "";
}

}  // namespace

std::string IdentifyVariant(const Context& context, const toolchain::Combination& combination) {
  const Manifest manifest = ReadManifest(ManifestPath(context.options.source));
  std::string backend = combination.backend;
  if (!backend.empty() && std::ranges::count(manifest.backends, backend) == 0) {
    throw toolchain::Unavailable(fmt::format("{} has no {} backend", manifest.name, backend));
  }
  if (backend.empty()) backend = combination.cuda.empty() ? manifest.backends[0] : "cuda";
  if (IsPythonOnly(manifest, backend)) return backend;
  const std::string why = RuledOut(manifest, backend, combination.torch, combination.cuda);
  if (!why.empty()) throw toolchain::Unavailable(why);
  // Modules use Python's stable ABI. One that uses Torch's is built once, with the newest Torch.
  const bool any_torch =
      manifest.framework == Framework::kTvmFfi || !StableAbiOf(manifest, backend).empty();
  return toolchain::Combination{
      backend, {}, any_torch ? toolchain::Version{} : combination.torch, combination.cuda}
      .Label();
}

Target ChooseTarget(const Manifest& manifest, const Context& context) {
  toolchain::Selection selection = context.options.toolchain;
  Target target{.python = toolchain::FindPython(context.store, selection.python, context.env)};
  target.backend = ChooseBackend(manifest, selection.backend, target.python);
  if (IsPythonOnly(manifest, target.backend)) {
    target.variant = (manifest.mlx ? "mlx-" : "torch-") + target.backend;
    return target;
  }
  target.framework = manifest.framework;
  target.stable_abi = StableAbiOf(manifest, target.backend);
  toolchain::Version torch;
  if (target.framework == Framework::kTorch) torch = target.python.RequireTorch().version;
  if (target.backend != "metal" && target.backend != "xpu") {
    selection.backend = target.backend;
    target.tools = toolchain::Discover(context.store, selection, context.env);
  }
  toolchain::Version cuda;
  if (target.tools && target.tools->cuda) cuda = target.tools->cuda->version;
  if (const std::string why = RuledOut(manifest, target.backend, torch, cuda); !why.empty()) {
    throw InputError(
        why, "build in an environment that has it, or have one installed with --torch and --cuda");
  }
  target.variant = NameVariant(target);
  return target;
}

}  // namespace kiln::project::hub
