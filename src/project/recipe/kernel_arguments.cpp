#include "project/recipe/kernel_arguments.h"

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "project/hub/sources.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

// "" unless git has all of the folder as it is.
std::string CleanCommit(const fs::path& folder, const Environment& env) {
  if (!FindProgram("git", env)) return "";
  const auto git = [&](const char* words) {
    Strings argv =
        SplitAny(std::string("git -c core.fsmonitor=false --no-optional-locks ") + words);
    return RunProcess({.argv = std::move(argv), .cwd = folder, .env = env});
  };
  if (!git("ls-files --error-unmatch build.toml").ok()) return "";
  const ProcessResult changes = git("status --porcelain --untracked-files=no .");
  if (!changes.ok() || !changes.out.empty()) return "";
  return std::string(Trim(git("rev-parse --short=7 HEAD").out));
}

}  // namespace

nlohmann::json KernelArguments(const fs::path& folder, store::Store& store,
                               const Environment& env) {
  if (!toolchain::Present(folder / "build.toml")) return nlohmann::json::object();
  const hub::Project project = hub::OpenProject(store, folder);
  const std::string commit = CleanCommit(folder, env);
  return {{"extensionName", project.manifest.module_name},
          {"rev", commit.empty() ? project.digest.Hex().substr(0, 10) : commit},
          {"src", folder.string()},
          {"nvccThreads", 1},
          {"doAbiCheck", true}};
}

}  // namespace kiln::project::recipe
