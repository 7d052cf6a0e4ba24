#include "toolchain/cuda_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

using Links = std::map<fs::path, fs::path>;  // Name in the view, and where it leads.

// conda keeps headers and libraries in targets/<system>/, apart from everything else in its prefix.
fs::path TargetFolder(const fs::path& installed) {
  for (const fs::path& target : ListFolder(installed / "targets")) {
    if (Present(target / "include/cuda_runtime.h")) return target;
  }
  return installed;
}

// For CUDA 12 each wheel has a folder of its own; from 13 they share nvidia/cu<major>/.
std::vector<fs::path> WheelFolders(const Python& python, int major) {
  std::vector<fs::path> folders;
  const bool separate = std::ranges::any_of(python.distributions, [&](const std::string& name) {
    return name.starts_with(fmt::format("nvidia_cuda_runtime_cu{}-", major));
  });
  for (const fs::path& site : python.sys_path) {
    for (const fs::path& folder : ListFolder(site / "nvidia")) {
      const std::string name = folder.filename();
      const bool shared = name.starts_with("cu") && Version::Parse(name.substr(2));
      if (shared ? name == fmt::format("cu{}", major) : separate) folders.push_back(folder);
    }
  }
  return folders;
}

void LinkEntries(const fs::path& from, const fs::path& to, Links& links) {
  for (const fs::path& entry : ListFolder(from)) {
    const std::string name = entry.filename();
    if (name.starts_with("__")) continue;  // The wheels' __init__.py and __pycache__.
    links.emplace(to / name, entry);
    // Wheels hold libcudart.so.13 but not the libcudart.so that -lcudart looks for.
    if (const std::size_t at = name.find(".so."); at != std::string::npos) {
      links.emplace(to / name.substr(0, at + 3), entry);
    }
  }
}

Links PlanLinks(const fs::path& installed, const std::vector<fs::path>& parts) {
  Links links = {{"lib", "lib64"}};
  for (const char* name :
       {"nvcc", "nvcc.profile", "crt", "cudafe++", "ptxas", "fatbinary", "nvlink", "bin2c",
        "cuobjdump", "nvdisasm", "cu++filt", "nvprune", "__nvcc_device_query"}) {
    const fs::path tool = fs::path("bin") / name;
    if (Present(installed / tool)) links.emplace(tool, installed / tool);
  }
  if (Present(installed / "nvvm")) links.emplace("nvvm", installed / "nvvm");
  for (const fs::path& part : parts) {
    LinkEntries(part / "include", "include", links);
    LinkEntries(part / "lib64", "lib64", links);
    LinkEntries(part / "lib", "lib64", links);
  }
  return links;
}

// Named after its links, so it never changes once it is there.
fs::path MakeView(store::Store& store, const Links& links) {
  Hasher hasher;
  for (const auto& [name, target] : links) hasher.Add(name.native()).Add(target.native());
  const fs::path view = store.root() / "toolkit-1" / hasher.Finish().Hex().substr(0, 16);
  if (Present(view / "bin/nvcc")) return view;
  const TempDir partial(view.parent_path(), ".partial-");
  for (const auto& [name, target] : links) {
    MakeDirectories((partial / "view" / name).parent_path());
    fs::create_symlink(target, partial / "view" / name);
  }
  std::error_code error;
  fs::rename(partial / "view", view, error);
  if (Present(view / "bin/nvcc")) return view;  // Ours, or that of a build beside us.
  throw Error(fmt::format("cannot create {}: {}", view.string(), error.message()),
              "remove that folder and try again");
}

}  // namespace

CudaLayout PresentAsOrdinary(store::Store& store, const Python& python, const fs::path& installed,
                             int cuda_major) {
  // A distribution's: compilers find all of it unaided.
  if (installed == "/usr") return {installed};
  const bool usual =
      Present(installed / "include/cuda_runtime.h") && Present(installed / "lib64/libcudart.so");
  if (usual && Present(installed / "include/cusparse.h")) return {installed};
  std::vector<fs::path> parts = WheelFolders(python, cuda_major);
  if (usual && parts.empty()) return {installed};
  parts.insert(parts.begin(), TargetFolder(installed));
  CudaLayout layout{MakeView(store, PlanLinks(installed, parts)), parts};
  layout.linked.push_back(installed);
  return layout;
}

}  // namespace kiln::toolchain
