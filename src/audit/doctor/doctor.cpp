#include "audit/doctor/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "audit/distributions.h"
#include "audit/fit.h"
#include "audit/kernel_census.h"
#include "audit/loader.h"
#include "base/error.h"
#include "base/process.h"
#include "toolchain/advice.h"
#include "toolchain/cuda_parts.h"
#include "toolchain/probe.h"
#include "toolchain/toolchain.h"

namespace kiln::audit {
namespace {

using toolchain::Version;

class Doctor {
 public:
  Doctor(store::Store& store, const AuditOptions& options)
      : store_(store), options_(options), python_(*options.python) {}
  Diagnosis Run();

 private:
  void CheckPython();
  void CheckTorch(const toolchain::Torch& torch);
  void CheckTorchLibraries(const toolchain::Torch& torch);
  void CheckDriver();
  void CheckNvidiaWheels(const toolchain::Torch& torch);
  void CheckRocm(const toolchain::Torch& torch);
  std::optional<toolchain::CudaToolkit> CheckCuda(const toolchain::Torch& torch);
  void CheckCudaParts(const toolchain::CudaToolkit& cuda);
  void CheckCompilers(const std::optional<toolchain::CudaToolkit>& cuda);

  void Say(std::string name, std::string text) {
    diagnosis_.components.emplace_back(std::move(name), std::move(text));
  }
  void Add(std::string code, Severity severity, const fs::path& file, std::string message,
           std::string hint) {
    diagnosis_.findings.push_back(
        {std::move(code), severity, file, std::move(message), std::move(hint)});
  }

  store::Store& store_;
  const AuditOptions& options_;
  const toolchain::Python& python_;
  Diagnosis diagnosis_;
};

Version VersionAfterMarker(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return at == text.npos ? Version() : Version::Leading(Trim(text.substr(at + marker.size())));
}

Diagnosis Doctor::Run() {
  CheckPython();
  std::optional<toolchain::CudaToolkit> cuda;
  if (python_.torch) {
    CheckTorch(*python_.torch);
    CheckDriver();
    CheckTorchLibraries(*python_.torch);
    CheckNvidiaWheels(*python_.torch);
    for (const auto& [installed, reason] : FindUnfitPackages(options_)) {
      Add("needs-rebuild", Severity::kError, installed.name + " " + installed.version, reason,
          "run `torchkiln rebuild`");
    }
    if (!python_.torch->cuda.empty()) cuda = CheckCuda(*python_.torch);
    if (!python_.torch->hip.empty()) CheckRocm(*python_.torch);
  } else {
    Say("torch", "none");
    CheckDriver();
    Add("no-torch", Severity::kError, python_.executable, "Torch is not installed for it",
        "install Torch, or name the environment that has it with --python");
  }
  CheckCompilers(cuda);
  for (const fs::path& folder : std::set(python_.sys_path.begin(), python_.sys_path.end())) {
    std::ranges::move(FindOverwrites(folder), std::back_inserter(diagnosis_.findings));
    std::ranges::move(FindWaitingKernels(folder, options_),
                      std::back_inserter(diagnosis_.findings));
  }
  SortFindings(diagnosis_.findings);
  return diagnosis_;
}

void Doctor::CheckPython() {
  Say("python", fmt::format("{} at {}", python_.version.Text(), python_.executable.string()));
  if (!python_.glibc.empty()) Say("glibc", python_.glibc.Text());
  if (toolchain::Present(python_.include_dir / "Python.h")) return;
  Add("no-python-headers", Severity::kWarning, python_.include_dir,
      "there is no Python.h, so no extension can be built",
      fmt::format("install them, on Debian with `apt install python{}-dev`",
                  python_.version.MajorMinor().Text()));
}

void Doctor::CheckTorch(const toolchain::Torch& torch) {
  Strings facts = {torch.full_version, torch.cxx11_abi ? "C++11 string ABI" : "old string ABI"};
  if (!torch.cuda.empty()) {
    facts.push_back(fmt::format("CUDA {} for {}", torch.cuda.Text(),
                                Join(toolchain::ArchTexts(torch.cuda_archs), " ")));
  } else if (!torch.hip.empty()) {
    facts.push_back(fmt::format("HIP {} for {}", torch.hip.Text(), Join(torch.rocm_archs, " ")));
  }
  Say("torch", Join(facts, ", "));
  Strings modules;
  for (const fs::path& entry : ListFolder(torch.root)) {
    if (entry.filename().string().starts_with("_C.cpython-")) modules.push_back(entry.filename());
  }
  if (modules.empty() || std::ranges::count(modules, "_C" + python_.extension_suffix) != 0) return;
  Add("python-mismatch", Severity::kError, torch.root / modules[0],
      "this Torch was built for another Python than " + python_.version.Text(),
      "install Torch again with this interpreter's pip");
}

// Torch's own files and NVIDIA's, as one subject, so that each is checked against the others.
void Doctor::CheckTorchLibraries(const toolchain::Torch& torch) {
  const fs::path site = torch.root.parent_path();
  const Subject nothing;
  Loader loader(nothing, &python_, options_.env);
  std::set<fs::path> names = {"torch/lib/libtorch_python.so"};
  for (const auto& [name, file] : loader.Image(Host::kTorch).by_name) {
    if (IsWithin(file->path, site)) names.insert(file->path.lexically_relative(site));
  }
  if (const NativeFile* library = loader.Image(Host::kTorch).Find("libstdc++.so.6")) {
    Say("libstdc++", toolchain::Resolved(library->path));
  }
  Subject subject = OpenFiles(site, {names.begin(), names.end()});
  subject.kind = Subject::Kind::kEnvironment;
  for (Finding& finding : Audit(subject, options_).findings) {
    if (finding.severity == Severity::kNote || finding.code == "overwritten-files") continue;
    if (finding.code == "gpu-not-covered") {
      finding.hint = "install a build of Torch that has code for this GPU";
    } else if (finding.code == "driver-too-old") {
      if (!finding.file.ends_with("libtorch_cuda.so")) continue;
      finding.hint = "update the driver, or install a Torch for the driver's CUDA version";
    } else {
      finding.hint =
          "take other CUDA versions off LD_LIBRARY_PATH, and install Torch again "
          "with `pip install --force-reinstall`";
    }
    diagnosis_.findings.push_back(std::move(finding));
  }
}

void Doctor::CheckDriver() {
  const auto driver = toolchain::FindNvidiaDriver(store_, python_.executable, options_.env);
  Strings gpus = toolchain::FindAmdGpus();
  for (const toolchain::Gpu& gpu : driver ? driver->gpus : std::vector<toolchain::Gpu>()) {
    gpus.push_back(fmt::format("{} ({})", gpu.name, gpu.arch.Text()));
  }
  Say("driver", driver ? "NVIDIA, for CUDA " + driver->cuda.Text() : "no NVIDIA driver");
  Say("gpus", gpus.empty() ? "none" : Join(gpus, ", "));
  if (!python_.torch) return;
  if (!driver && !python_.torch->cuda.empty()) {
    Add("no-driver", Severity::kNote, "libcuda.so.1",
        "there is no NVIDIA driver here: extensions can be built, but no kernel can run",
        "if the machine has a GPU, install its driver; start a container with `--gpus all`");
  } else if (driver && !driver->gpus.empty() && python_.torch->cuda.empty()) {
    Add("torch-mismatch", Severity::kWarning, python_.torch->root,
        "there is an NVIDIA GPU, but this Torch was built without CUDA",
        "install a CUDA build of Torch");
  }
}

void Doctor::CheckNvidiaWheels(const toolchain::Torch& torch) {
  Strings strays;
  for (const Distribution& distribution : FindDistributions(torch.root.parent_path())) {
    if (!distribution.name.starts_with("nvidia-")) continue;
    Say(distribution.name, distribution.version);
    Version major =
        VersionAfterMarker(distribution.name.substr(distribution.name.rfind('-')), "-cu");
    if (distribution.name == "nvidia-cuda-runtime") major = Version::Leading(distribution.version);
    if (!major.empty() && !torch.cuda.empty() && major[0] != torch.cuda[0])
      strays.push_back(distribution.name);
  }
  if (strays.empty()) return;
  Add("cuda-major", Severity::kWarning, torch.root.parent_path(),
      fmt::format("Torch uses CUDA {}, but these are for another major version: {}", torch.cuda[0],
                  ListSome(strays)),
      "uninstall them unless another package needs them, and then install Torch again");
}

void Doctor::CheckRocm(const toolchain::Torch& torch) {
  const std::optional<toolchain::RocmToolkit> rocm = toolchain::FindRocm(options_.env);
  Say("hipcc", rocm ? fmt::format("{} at {}", rocm->version.Text(), rocm->hipcc.string()) : "none");
  if (!rocm) {
    Add("no-toolkit", Severity::kWarning, "hipcc", "it was not found, so no GPU code can be built",
        "install ROCm, or set ROCM_PATH");
  } else if (rocm->version[0] != torch.hip[0]) {
    Add("toolkit-mismatch", Severity::kError, rocm->hipcc,
        fmt::format("it is HIP {}, but Torch was built with {}", rocm->version.Text(),
                    torch.hip.Text()),
        "set ROCM_PATH to a ROCm of Torch's major version");
  }
}

std::optional<toolchain::CudaToolkit> Doctor::CheckCuda(const toolchain::Torch& torch) {
  const std::string hint = fmt::format("install CUDA {} and set CUDA_HOME", torch.cuda.Text());
  std::optional<toolchain::CudaToolkit> cuda;
  try {
    cuda = toolchain::FindCuda(store_, python_, options_.env);
    if (!cuda)
      Add("no-toolkit", Severity::kWarning, "nvcc", "it was not found, so no GPU code can be built",
          hint);
  } catch (const Error& error) {
    Add("no-toolkit", Severity::kError, "nvcc", error.what(),
        error.hint().empty() ? hint : error.hint());
  }
  Say("nvcc", cuda ? fmt::format("{} in {} (from {})", cuda->version.Text(),
                                 cuda->installed.string(), cuda->origin)
                   : "none");
  if (!cuda) return cuda;
  if (cuda->version.MajorMinor() != torch.cuda.MajorMinor()) {
    const bool major = cuda->version[0] != torch.cuda[0];
    Add("toolkit-mismatch", major ? Severity::kError : Severity::kWarning, cuda->installed,
        fmt::format("nvcc is {}, but Torch was built with CUDA {}", cuda->version.Text(),
                    torch.cuda.Text()),
        major ? hint : "minor versions usually work together; if a build fails, " + hint);
  }
  CheckCudaParts(*cuda);
  return cuda;
}

// NVIDIA's wheels let each part be of another release.
void Doctor::CheckCudaParts(const toolchain::CudaToolkit& cuda) {
  const auto check = [&](const char* name, const fs::path& path, const Version& version) {
    Say(name, version.empty() ? "none" : version.Text());
    if (version.MajorMinor() == cuda.version.MajorMinor()) return;
    Add("toolkit-mismatch", version[0] == cuda.version[0] ? Severity::kWarning : Severity::kError,
        path,
        fmt::format("it is {}, but nvcc is {}", version.empty() ? "missing" : version.Text(),
                    cuda.version.Text()),
        "install every part of the toolkit from one release");
  };
  const fs::path ptxas = cuda.root / "bin/ptxas", header = cuda.IncludeDir() / "cuda_runtime_api.h";
  const std::string banner =
      FindProgram(ptxas.native(), options_.env)
          ? RunProcess({.argv = {ptxas, "--version"}, .timeout_seconds = 60}).out
          : "";
  check("ptxas", ptxas, VersionAfterMarker(banner, ", V"));
  if (const auto mixed = toolchain::FindMixedParts(cuda)) {
    const Version headers = toolchain::HeaderRelease(cuda);
    Say("cuda-headers", headers.Text());
    Add("toolkit-mismatch", headers[0] == cuda.version[0] ? Severity::kWarning : Severity::kError,
        header, mixed->message, mixed->hint);
  } else {
    check("cuda-headers", header, toolchain::HeaderRelease(cuda));
  }
  for (const toolchain::CudaArch& gpu : options_.gpus.nvidia) {
    if (cuda.Supports(gpu)) continue;
    Add("toolkit-mismatch", Severity::kWarning, cuda.installed,
        fmt::format("nvcc {} cannot build machine code for a {} GPU", cuda.version.Text(),
                    gpu.Text()),
        "use a CUDA that knows this GPU");
  }
}

// Only a real compile shows that cicc, ptxas, the headers and the host compiler agree.
void Doctor::CheckCompilers(const std::optional<toolchain::CudaToolkit>& cuda) {
  toolchain::HostCompiler host;
  try {
    host = toolchain::FindHostCompiler(store_, options_.env, cuda ? &*cuda : nullptr);
  } catch (const Error& error) {
    Say("compiler", "none that fits");
    return Add("host-compiler", cuda ? Severity::kError : Severity::kWarning, "c++", error.what(),
               error.hint());
  }
  Say("compiler", fmt::format("{} at {}", host.Text(), host.cxx.string()));
  if (!cuda) return;
  const TempDir scratch = store_.MakeScratch();
  WriteFile(scratch / "trial.cu",
            "#include <cuda_fp16.h>\n__global__ void trial(__half* x) { x[0] = x[1]; }\n");
  const ProcessResult trial =
      RunProcess({.argv = {cuda->Nvcc(), "-ccbin", host.cxx, "-cubin", "trial.cu"},
                  .cwd = scratch.path(),
                  .env = options_.env,
                  .merge_output = true,
                  .timeout_seconds = 300});
  Say("trial-compile", trial.ok() ? "works" : "fails");
  if (trial.ok()) return;
  const std::string advice = toolchain::AdviceFor(trial.out);
  Add("toolkit-mismatch", Severity::kError, cuda->installed,
      fmt::format("nvcc cannot compile a one-line kernel:\n{}", Trim(trial.out.substr(0, 1500))),
      advice.empty()
          ? "install every part of the toolkit from one release, and a compiler that it supports"
          : advice);
}

}  // namespace

Diagnosis DiagnoseMachine(store::Store& store, const AuditOptions& options) {
  return Doctor(store, options).Run();
}

}  // namespace kiln::audit
