#include "project/hub/cutlass.h"

#include <fmt/core.h>

#include <functional>

#include "base/error.h"
#include "base/log.h"
#include "package/archive.h"
#include "source/git.h"
#include "source/index.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

constexpr const char* kCutlassRepository = "https://github.com/NVIDIA/cutlass.git";
constexpr const char* kSourceInWheel = "cutlass_library/source";

class CutlassFetcher {
 public:
  CutlassFetcher(const Context& context, const toolchain::Python& python, bool download)
      : context_(context), python_(python), download_(download && !context.options.offline) {}

  std::optional<fs::path> FromRepository(const std::string& version) const {
    return Keep(version, [&](const fs::path& scratch) {
      const source::GitSource tag{kCutlassRepository, "v" + version};
      source::CheckOut(tag, source::ResolveCommit(tag, context_.env), scratch / "tree",
                       context_.env, /*submodules=*/false);
      return scratch / "tree";
    });
  }

  std::optional<fs::path> FromIndex(const std::string& version) const {
    if (context_.provisioner != nullptr) {  // A release build pins it in the lock file.
      return context_.provisioner->InstallPackage("nvidia-cutlass", version + ".*") /
             kSourceInWheel;
    }
    return Keep(version, [&](const fs::path& scratch) {
      const source::Downloaded wheel = source::FetchProjectFile(
          {python_.executable, context_.env}, "nvidia-cutlass",
          fmt::format("nvidia_cutlass-{}.0-py3-none-any.whl", version), scratch);
      package::ExtractArchive(wheel.file, scratch / "tree");
      return scratch / "tree" / kSourceInWheel;
    });
  }

 private:
  // `fetch` makes a source tree under the folder that it is given. Only the headers are kept.
  std::optional<fs::path> Keep(const std::string& version,
                               const std::function<fs::path(const fs::path&)>& fetch) const {
    const fs::path home = context_.store.root() / "toolchain-1" / ("cutlass-" + version);
    if (toolchain::Present(home)) return home;
    if (!download_) return std::nullopt;
    log::Info("Downloading CUTLASS " + version);
    const TempDir partial(home.parent_path(), ".partial-");
    const fs::path tree = fetch(partial.path());
    MakeDirectories(partial / "kept/tools/util");
    for (const char* folder : {"include", "tools/util/include"}) {
      if (!toolchain::Present(tree / folder)) throw Error(fmt::format("it has no {}/", folder));
      fs::rename(tree / folder, partial / "kept" / folder);
    }
    std::error_code taken;  // By a build beside us.
    fs::rename(partial / "kept", home, taken);
    return home;
  }

  const Context& context_;
  const toolchain::Python& python_;
  const bool download_;
};

}  // namespace

const std::map<std::string, CutlassRelease>& CutlassReleases() {
  static const std::map<std::string, CutlassRelease> releases = {
      {"cutlass_2_10", {"2.10.0", "3.3.0"}}, {"cutlass_3_5", {"3.5.1", "3.5.1"}},
      {"cutlass_3_6", {"3.6.0", "3.6.0"}},   {"cutlass_3_8", {"3.8.0", "3.8.0"}},
      {"cutlass_3_9", {"3.9.2", "4.2.0"}},   {"cutlass_4_0", {"4.0.0", "4.2.0"}},
      {"cutlass_4_4", {"4.4.2", "4.2.0"}},   {"cutlass_4_5", {"4.5.2", "4.2.0"}},
  };
  return releases;
}

std::optional<fs::path> CutlassInStore(const std::string& name, const Context& context,
                                       const toolchain::Python& python, bool download) {
  const CutlassFetcher fetcher(context, python, download);
  const auto& [version, wheel] = CutlassReleases().at(name);
  const std::string hint =
      fmt::format("pass --depend {}=DIR with a checkout of CUTLASS v{}", name, version);
  if (version != wheel) {
    try {
      if (std::optional<fs::path> exact = fetcher.FromRepository(version)) return exact;
    } catch (const Error& error) {
      log::Warn(error.what());
    }
  }
  try {
    std::optional<fs::path> found = fetcher.FromIndex(wheel);
    if (found && version != wheel) {
      log::Warn(fmt::format("the project asks for CUTLASS {}; using {}, the nearest on the index",
                            version, wheel),
                "if that does not compile, " + hint);
    }
    return found;
  } catch (const toolchain::NotFetched&) {
    throw;
  } catch (const Error& error) {
    throw InputError(fmt::format("cannot get CUTLASS {}: {}", wheel, error.what()), hint);
  }
}

}  // namespace kiln::project::hub
