#include "toolchain/cuda_parts.h"

#include <fmt/core.h>

#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

// Empty if that wheel is not installed in `site`.
Version WheelVersion(const fs::path& site, const std::string& name) {
  const std::string start = ReplaceAll(name, "-", "_") + "-";
  for (const fs::path& entry : ListFolder(site)) {
    const std::string file = entry.filename();
    if (file.starts_with(start) && file.ends_with(".dist-info")) {
      return Version::Leading(file.substr(start.size()));
    }
  }
  return {};
}

}  // namespace

Version HeaderRelease(const CudaToolkit& cuda) {
  constexpr std::string_view kMarker = "#define CUDART_VERSION";
  const std::string text = TryReadFile(cuda.IncludeDir() / "cuda_runtime_api.h").value_or("");
  const std::size_t at = text.find(kMarker);
  if (at == std::string::npos) return {};
  const int number = Version::Leading(Trim(text.substr(at + kMarker.size(), 32)))[0];
  return {{number / 1000, number % 1000 / 10}};
}

std::vector<fs::path> CudaPrefixes(const CudaToolkit& cuda, const Python& python) {
  std::vector<fs::path> prefixes = {cuda.root};
  for (const fs::path& site : python.sys_path) {
    for (const fs::path& folder : ListFolder(site / "nvidia")) {
      const std::string name = folder.filename();
      const auto major = name.starts_with("cu") ? Version::Parse(name.substr(2)) : std::nullopt;
      if (!major || (*major)[0] == cuda.version[0]) prefixes.push_back(folder);
    }
  }
  return prefixes;
}

std::optional<MixedParts> FindMixedParts(const CudaToolkit& cuda) {
  const Version release = HeaderRelease(cuda);
  if (release.empty()) return std::nullopt;
  Strings strays;
  Strings pins;
  if (cuda.installed.parent_path().filename() == "nvidia") {
    for (const char* name : {"nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt"}) {
      const Version version = WheelVersion(cuda.installed.parent_path().parent_path(), name);
      if (version.empty() || version.MajorMinor() == release) continue;
      strays.push_back(fmt::format("{} is {}", name, version.Text()));
      pins.push_back(fmt::format("'{}=={}.*'", name, release.Text()));
    }
  }
  if (strays.empty() && cuda.version.MajorMinor() == release) return std::nullopt;
  if (strays.empty()) strays = {"nvcc is " + cuda.version.Text()};
  std::string hint = "install every part of the toolkit from one release";
  if (!pins.empty()) {
    // CCCL's wheel has numbers of its own, which cuda-toolkit knows.
    hint = fmt::format("run `pip install {} 'cuda-toolkit[cccl]=={}.*'`", Join(pins, " "),
                       release.Text());
  } else if (Present(cuda.installed / "conda-meta")) {
    hint = fmt::format("run `conda install cuda-version={0} cuda-nvcc={0}`", release.Text());
  }
  return MixedParts{
      fmt::format("the CUDA toolkit in {} mixes releases: its runtime's headers are {}, but {}",
                  cuda.installed.string(), release.Text(), Join(strays, ", ")),
      fmt::format("{}; or pass --cuda {} to have a whole one installed", hint, release.Text())};
}

}  // namespace kiln::toolchain
