#include "toolchain/toolchain.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/log.h"
#include "toolchain/cuda_parts.h"
#include "toolchain/gpu.h"

namespace kiln::toolchain {
namespace {

std::string HowToGetNvcc(const Python& python) {
  const Version wanted = python.torch ? python.torch->cuda.MajorMinor() : Version{{13, 0}};
  return fmt::format(
      "pass --cuda {0} to have it installed, or point CUDA_HOME at a CUDA {0}; --backend cpu needs "
      "none",
      wanted.Text());
}

CudaToolkit RequireCuda(store::Store& store, const Python& python, const Environment& env) {
  if (python.torch && python.torch->cuda.empty()) {
    throw InputError(fmt::format("Torch {} in {} was built without CUDA",
                                 python.torch->full_version, python.prefix.string()),
                     "install a CUDA build of Torch, or pass --backend cpu");
  }
  const std::optional<CudaToolkit> cuda = FindCuda(store, python, env);
  if (!cuda) throw InputError("no CUDA compiler (nvcc) was found", HowToGetNvcc(python));
  if (const auto mixed = FindMixedParts(*cuda)) log::Warn(mixed->message, mixed->hint);
  if (!python.torch || python.torch->cuda.MajorMinor() == cuda->version.MajorMinor()) return *cuda;
  const std::string skew = fmt::format(
      "Torch {} was built with CUDA {}, but nvcc in {} (from {}) is {}", python.torch->full_version,
      python.torch->cuda.Text(), cuda->installed.string(), cuda->origin, cuda->version.Text());
  if (python.torch->cuda[0] != cuda->version[0]) throw InputError(skew, HowToGetNvcc(python));
  log::Warn(skew, "minor versions of CUDA usually work together");
  return *cuda;
}

RocmToolkit RequireRocm(const Python& python, const Environment& env) {
  const std::optional<RocmToolkit> rocm = FindRocm(env);
  if (!rocm)
    throw InputError("no HIP compiler (hipcc) was found", "install ROCm, or set ROCM_PATH");
  if (python.torch && python.torch->hip.empty()) {
    log::Warn(fmt::format("Torch {} was built without ROCm", python.torch->full_version),
              "only sources that keep to Torch's backend-neutral headers will build");
  } else if (python.torch && python.torch->hip[0] != rocm->version[0]) {
    throw InputError(
        fmt::format("Torch {} was built with HIP {}, but {} is {}", python.torch->full_version,
                    python.torch->hip.Text(), rocm->hipcc.string(), rocm->version.Text()),
        "set ROCM_PATH to a ROCm of Torch's major version");
  }
  return *rocm;
}

// The list that the user gave, or "".
std::string TakeArchRequest(const Selection& selection, const Environment& env, Toolchain& tools) {
  const ArchRequest request = RequestedArchs(selection, tools.backend, env);
  tools.archs_origin = request.origin;
  tools.archs_requested = !request.list.empty();
  return request.list;
}

// A GPU that is newer than the toolkit runs the PTX of the newest architecture before it.
CudaArch ArchForGpu(const Gpu& gpu, const CudaToolkit& cuda) {
  const CudaArch own = InToolkitsTerms(gpu.arch, cuda);
  if (cuda.Supports(own)) return own;
  CudaArch nearest = own;
  for (const CudaArch& arch : cuda.supported) {
    if (arch.number < own.number) nearest = {arch.number, 0, true};
  }
  return nearest;
}

CudaArchs ArchsOfTorch(const Python& python, const CudaToolkit& cuda) {
  CudaArchs archs;
  for (const CudaArch& listed : python.torch ? python.torch->cuda_archs : CudaArchs{}) {
    const CudaArch arch = InToolkitsTerms(listed, cuda);
    if (cuda.Supports(arch)) {
      archs.push_back(arch);
    } else {
      log::Warn(fmt::format("leaving out {}: Torch has code for it, but nvcc {} cannot build it",
                            arch.Text(), cuda.version.Text()));
    }
  }
  return archs;
}

void ChooseCudaArchs(store::Store& store, const Selection& selection, const Environment& env,
                     const CudaToolkit& cuda, Toolchain& tools) {
  const std::string list = TakeArchRequest(selection, env, tools);
  CudaArchs archs = ParseCudaArchs(list, tools.archs_origin);
  if (list.empty()) {
    const NvidiaDriver driver =
        FindNvidiaDriver(store, tools.python.executable, env).value_or(NvidiaDriver{});
    for (const Gpu& gpu : driver.gpus) archs.push_back(ArchForGpu(gpu, cuda));
    tools.archs_origin = archs.empty() ? "Torch" : "this machine's GPU";
    if (archs.empty()) archs = ArchsOfTorch(tools.python, cuda);
  }
  tools.cuda_archs = CheckArchs(archs, cuda, tools.archs_origin);
}

void ChooseRocmArchs(const Selection& selection, const Environment& env, Toolchain& tools) {
  const std::string list = TakeArchRequest(selection, env, tools);
  tools.rocm_archs = list.empty() ? FindAmdGpus() : ParseRocmArchs(list, tools.archs_origin);
  if (!list.empty()) return;
  tools.archs_origin = tools.rocm_archs.empty() ? "Torch" : "this machine's GPU";
  if (tools.rocm_archs.empty() && tools.python.torch) {
    tools.rocm_archs = tools.python.torch->rocm_archs;
  }
}

void AnnounceArchs(const Toolchain& tools) {
  if (tools.Archs().empty()) {
    throw InputError(
        "there is no GPU here and no list of architectures to build for",
        fmt::format("pass one, such as --arch '{}'", InfoOf(tools.backend).arch_example));
  }
  if (tools.archs_requested) return;
  log::Note(fmt::format("{}: {} (choose with --arch)",
                        tools.archs_origin == "Torch"
                            ? "no GPU and no list given, so using Torch's architectures"
                            : "using the architecture of this machine's GPU",
                        Join(tools.Archs(), " ")));
}

}  // namespace

bool MeansNative(std::string_view archs) { return ToLower(Trim(archs)) == "native"; }

std::string ArchsFor(const std::string& list, Backend backend) {
  const bool amd = backend == Backend::kRocm;
  Strings items = SplitAny(list, ",; ");
  if (std::ranges::none_of(items, NamesAmdGpu)) return amd ? "" : list;
  std::erase_if(items, [&](const auto& item) { return NamesAmdGpu(item) != amd; });
  return Join(items, ";");
}

ArchRequest RequestedArchs(const Selection& selection, Backend backend, const Environment& env) {
  const char* variable = InfoOf(backend).arch_variable;
  const ArchRequest candidates[] = {
      {selection.archs, "--arch"},
      {Lookup(env, variable), variable},
      {ArchsFor(selection.settings_archs, backend), selection.settings_place}};
  for (const auto& [list, origin] : candidates) {
    if (MeansNative(list)) break;
    if (!Trim(list).empty()) return {std::string(Trim(list)), origin};
  }
  return {};
}

Strings Toolchain::Archs() const { return cuda ? ArchTexts(cuda_archs) : rocm_archs; }

std::string Toolchain::Describe() const {
  Strings parts;
  if (python.torch) parts.push_back("Torch " + python.torch->full_version);
  parts.push_back("Python " + python.version.Text());
  if (cuda) parts.push_back("CUDA " + cuda->version.Text());
  if (rocm) parts.push_back("HIP " + rocm->version.Text());
  parts.push_back(host.Text());
  return Join(parts, ", ");
}

void Toolchain::Export(Environment& env) const {
  env["CXX"] = host.cxx;
  if (!host.cc.empty()) env["CC"] = host.cc;
  if (!cuda && !rocm) return;
  const BackendInfo& info = InfoOf(cuda ? Backend::kCuda : Backend::kRocm);
  const fs::path root = cuda ? cuda->root : rocm->root;
  env[info.root_variable] = root;
  env[info.arch_variable] = Join(Archs(), ";");
  // /usr/bin in front would hide the environment's Python.
  if (root != "/usr") env["PATH"] = (root / "bin").string() + ":" + Lookup(env, "PATH");
}

Toolchain Discover(store::Store& store, const Selection& selection, const Environment& env) {
  Toolchain tools{.python = FindPython(store, selection.python, env)};
  tools.backend =
      selection.backend.empty() ? DefaultBackend(tools.python) : ParseBackend(selection.backend);
  Python to_match = tools.python;
  if (!selection.links_torch) to_match.torch.reset();
  if (tools.backend == Backend::kCuda) {
    ChooseCudaArchs(store, selection, env, tools.cuda.emplace(RequireCuda(store, to_match, env)),
                    tools);
  } else if (tools.backend == Backend::kRocm) {
    tools.rocm = RequireRocm(to_match, env);
    ChooseRocmArchs(selection, env, tools);
  }
  if (tools.backend != Backend::kCpu) AnnounceArchs(tools);
  tools.host = FindHostCompiler(store, env, tools.cuda ? &*tools.cuda : nullptr);
  log::Detail("toolchain: " + tools.Describe());
  return tools;
}

}  // namespace kiln::toolchain
