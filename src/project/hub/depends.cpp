#include "project/hub/depends.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "project/hub/cutlass.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

using toolchain::Present;
using toolchain::Version;

constexpr std::string_view kStableAbiShim = "torch-stable-abi-shim";

// Empty for releases before version.h was added.
Version CutlassVersionIn(const fs::path& root) {
  const Strings words = SplitAny(TryReadFile(root / "include/cutlass/version.h").value_or(""));
  Version version;
  for (const char* macro : {"CUTLASS_MAJOR", "CUTLASS_MINOR"}) {
    const auto name = std::ranges::find(words, macro);
    if (words.end() - name < 2) return {};
    version.parts.push_back(Version::Leading(name[1])[0]);
  }
  return version;
}

Dependency DependencyIn(const std::string& name, const fs::path& root) {
  Dependency dependency{name, root};
  for (const char* folder : {"include", "tools/util/include"}) {
    if (Present(root / folder)) dependency.include_dirs.push_back(root / folder);
  }
  if (dependency.include_dirs.empty()) dependency.include_dirs.push_back(root);
  return dependency;
}

fs::path NamedFolder(const std::string& name, const Context& context) {
  fs::path folder = CutlassReleases().contains(name) ? Lookup(context.env, "CUTLASS_SRC_DIR") : "";
  for (const std::string& given : context.options.hub.depends) {
    const std::string key = given.substr(0, given.find('='));
    if (key == given || std::ranges::count(KnownDependencies(), key) == 0) {
      throw InputError(fmt::format("--depend: '{}' is not NAME=DIR", given),
                       "NAME is one of " + Join(KnownDependencies(), ", "));
    }
    if (key == name) folder = given.substr(key.size() + 1);
  }
  return folder.empty() ? folder : Absolute(folder);
}

}  // namespace

Strings KnownDependencies() {
  Strings names = {"torch", "sycl_tla", "metal-cpp", std::string(kStableAbiShim)};
  for (const auto& [name, release] : CutlassReleases()) names.push_back(name);
  return names;
}

std::optional<Dependency> FindDependency(const std::string& name, const Context& context,
                                         const toolchain::Python& python, bool download) {
  const fs::path named = NamedFolder(name, context);
  // The C shim of the stable ABI comes with Torch's headers and libraries.
  if (name == kStableAbiShim && named.empty()) return Dependency{name, python.RequireTorch().root};
  if (!CutlassReleases().contains(name)) {
    return named.empty() ? std::nullopt : std::optional(DependencyIn(name, named));
  }
  const Version wanted = Version::Leading(CutlassReleases().at(name).version).MajorMinor();
  if (!named.empty()) {
    if (!Present(named / "include/cutlass/cutlass.h")) {
      throw InputError(
          fmt::format("{} has no include/cutlass/cutlass.h, so it is not {}", named.string(), name),
          HowToGet(name));
    }
    if (const Version found = CutlassVersionIn(named); !found.empty() && found != wanted) {
      log::Warn(fmt::format("the project asks for CUTLASS {}, but {} has {}", wanted.Text(),
                            named.string(), found.Text()));
    }
    return DependencyIn(name, named);
  }
  std::vector<fs::path> installed = {python.prefix};  // conda's, then PyPI's.
  for (const fs::path& site : python.sys_path) installed.push_back(site / "cutlass_library/source");
  for (const fs::path& root : installed) {
    if (CutlassVersionIn(root) == wanted) return DependencyIn(name, root);
  }
  const std::optional<fs::path> kept = CutlassInStore(name, context, python, download);
  return kept ? std::optional(DependencyIn(name, *kept)) : std::nullopt;
}

std::string HowToGet(const std::string& name) {
  const std::string flag = fmt::format("pass --depend {}=DIR", name);
  if (!CutlassReleases().contains(name)) return flag;
  return fmt::format("{} with a checkout of CUTLASS v{}, or let a build download it", flag,
                     CutlassReleases().at(name).version);
}

}  // namespace kiln::project::hub
