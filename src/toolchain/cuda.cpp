#include "toolchain/cuda.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "toolchain/cuda_layout.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

// What follows the last `marker` in `text`, read as a version.
Version VersionAfter(std::string_view text, std::string_view marker) {
  const std::size_t at = text.rfind(marker);
  return at == std::string_view::npos ? Version{}
                                      : Version::Leading(text.substr(at + marker.size()));
}

// Two lines: the version, and the architectures. --list-gpu-code leaves out the `a` and `f` forms,
// which only the help text has.
ProbeResult AskNvcc(const fs::path& nvcc, const Environment& env) {
  const auto ask = [&](const char* flag) {
    return RunChecked({.argv = {nvcc, flag}, .env = env, .timeout_seconds = 60});
  };
  const Version version = VersionAfter(ask("--version"), ", V");
  if (version.empty()) throw Error(nvcc.string() + " does not tell its version");
  const std::string help = ask("--help");
  Strings archs;
  for (const std::string& code : SplitAny(ask("--list-gpu-code"))) {
    if (!ParseCudaArch(code)) continue;
    archs.push_back(code);
    for (const char* suffix : {"a", "f"}) {
      if (Contains(help, fmt::format("'{}{}'", code, suffix))) archs.push_back(code + suffix);
    }
  }
  return {.answer = version.Text() + "\n" + Join(archs, " "), .watched = {nvcc}};
}

CudaToolkit Inspect(store::Store& store, const fs::path& installed, const std::string& origin,
                    const Environment& env) {
  const fs::path nvcc = installed / "bin/nvcc";
  const Strings lines =
      Split(Remember(store, {"nvcc", nvcc}, [&] { return AskNvcc(nvcc, env); }), '\n');
  return {.installed = installed,
          .origin = origin,
          .version = Version::Leading(lines.at(0)),
          .supported = ParseCudaArchs(lines.at(1), "nvcc")};
}

// nvcc finds its parts through the nvcc.profile beside it, so a lone link to it is followed.
fs::path HomeOfNvcc(const fs::path& nvcc) {
  const bool lone_link = !Present(nvcc.parent_path() / "nvcc.profile") && fs::is_symlink(nvcc);
  return (lone_link ? Resolved(nvcc) : nvcc).parent_path().parent_path();
}

std::vector<std::pair<fs::path, std::string>> CudaCandidates(const Python& python,
                                                             const Environment& env) {
  std::vector<std::pair<fs::path, std::string>> homes;
  for (const fs::path& nvcc : RealProgramsOnPath("nvcc", env)) {
    homes.emplace_back(HomeOfNvcc(nvcc), "PATH");
  }
  homes.emplace_back(python.prefix, "the Python environment");
  for (const fs::path& site : python.sys_path) {
    for (const fs::path& folder : ListFolder(site / "nvidia")) {
      homes.emplace_back(folder, "NVIDIA's wheels");
    }
  }
  for (const fs::path& folder : ListFolder("/usr/local")) {
    if (folder.filename().string().starts_with("cuda")) homes.emplace_back(folder, "/usr/local");
  }
  std::erase_if(homes, [](const auto& home) { return !Present(home.first / "bin/nvcc"); });
  return homes;
}

// 0 is a perfect match.
int DistanceFromTorch(const Version& version, const Python& python) {
  if (!python.torch || python.torch->cuda.empty()) return 0;
  const Version& wanted = python.torch->cuda;
  if (version[0] != wanted[0]) return 2;
  return version[1] == wanted[1] ? 0 : 1;
}

std::optional<CudaToolkit> ChooseCuda(store::Store& store, const Python& python,
                                      const Environment& env) {
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const std::string home = Lookup(env, variable);
    if (home.empty()) continue;
    if (!Present(fs::path(home) / "bin/nvcc")) {
      throw InputError(fmt::format("{} is {}, which has no bin/nvcc", variable, home),
                       fmt::format("correct {}, or unset it to have a toolkit found", variable));
    }
    return Inspect(store, Absolute(home), variable, env);
  }
  std::optional<CudaToolkit> best;
  for (const auto& [home, origin] : CudaCandidates(python, env)) {
    try {
      CudaToolkit cuda = Inspect(store, home, origin, env);
      if (!best ||
          DistanceFromTorch(cuda.version, python) < DistanceFromTorch(best->version, python)) {
        best = std::move(cuda);
      }
    } catch (const Error& error) {
      log::Warn(fmt::format("skipping the CUDA toolkit in {}: {}", home.string(), error.what()));
    }
    if (best && DistanceFromTorch(best->version, python) == 0) break;
  }
  return best;
}

// The header is what nvcc itself goes by; tables kept elsewhere have been wrong.
void ReadCompilerLimits(CudaToolkit& cuda) {
  const std::string header = TryReadFile(cuda.IncludeDir() / "crt/host_config.h").value_or("");
  cuda.newest_gcc = VersionAfter(header, "#if __GNUC__ > ")[0];
  cuda.newest_clang = std::max(0, VersionAfter(header, "clang version must be less than ")[0] - 1);
}

std::string UnsupportedArchHint(const CudaArch& arch, const CudaToolkit& cuda) {
  const std::string list = Join(ArchTexts(cuda.supported), " ");
  if (!cuda.supported.empty() && arch.number < cuda.supported.front().number) {
    return "this toolkit has dropped it: use an older CUDA, or choose from " + list;
  }
  return "use a CUDA that knows it, or choose from " + list + "; with +PTX, newer GPUs run it too";
}

}  // namespace

bool CudaToolkit::Supports(const CudaArch& arch) const {
  return std::ranges::count(supported, CudaArch{arch.number, arch.suffix}) > 0;
}

std::optional<CudaToolkit> FindCuda(store::Store& store, const Python& python,
                                    const Environment& env) {
  std::optional<CudaToolkit> cuda = ChooseCuda(store, python, env);
  if (cuda) {
    const CudaLayout layout = PresentAsOrdinary(store, python, cuda->installed, cuda->version[0]);
    cuda->root = layout.root;
    cuda->linked = layout.linked;
    ReadCompilerLimits(*cuda);
  }
  return cuda;
}

CudaArch InToolkitsTerms(const CudaArch& arch, const CudaToolkit& cuda) {
  if (cuda.Supports(arch) || (arch.number != 101 && arch.number != 110)) return arch;
  const CudaArch renamed{arch.number == 101 ? 110 : 101, arch.suffix, arch.ptx};
  return cuda.Supports(renamed) ? renamed : arch;
}

CudaArchs CheckArchs(const CudaArchs& archs, const CudaToolkit& cuda, std::string_view origin) {
  CudaArchs checked;
  for (const CudaArch& arch : archs) {
    checked.push_back(InToolkitsTerms(arch, cuda));
    if (checked.back() != arch) {
      log::Note(fmt::format("CUDA {} knows {} as {}", cuda.version.MajorMinor().Text(), arch.Text(),
                            checked.back().Text()));
    }
    if (cuda.Supports(checked.back())) continue;
    throw InputError(
        fmt::format("{}: nvcc {} cannot build for {}", origin, cuda.version.Text(), arch.Text()),
        UnsupportedArchHint(arch, cuda));
  }
  return Merged(std::move(checked));
}

}  // namespace kiln::toolchain
