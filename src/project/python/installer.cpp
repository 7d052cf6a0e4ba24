#include "project/python/installer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"

namespace kiln::project::python {
namespace {

Strings UvInstallCommand(const toolchain::Python& python, bool offline) {
  Strings argv = {"uv", "pip", "install", "--python", python.executable};
  if (offline) argv.emplace_back("--offline");
  return argv;
}

// The environment's own pip comes first, since it reads the index settings that its user has made.
Strings InstallCommand(const toolchain::Python& python, const Environment& env, bool offline) {
  const bool has_pip = std::ranges::any_of(
      python.distributions, [](const std::string& name) { return name.starts_with("pip-"); });
  Strings argv;
  if (has_pip) {
    argv = {python.executable, "-m", "pip", "install"};
  } else if (FindProgram("uv", env)) {
    return UvInstallCommand(python, offline);
  } else if (FindProgram("pip3", env)) {
    argv = {"pip3", "--python", python.executable, "install"};
  } else {
    throw Error("neither pip nor uv was found", "install one of them");
  }
  argv.insert(argv.end(), {"--disable-pip-version-check", "--no-input", "--retries=1"});
  if (offline) argv.emplace_back("--no-index");
  return argv;
}

void RunInstaller(Strings argv, const Strings& more, const Environment& env) {
  argv.insert(argv.end(), more.begin(), more.end());
  log::Detail(ShellJoin(argv));
  RunChecked({.argv = argv, .env = env});
}

}  // namespace

void InstallIntoFolder(const toolchain::Python& python, const Strings& requirements,
                       const fs::path& folder, const Environment& env, bool offline) {
  Strings more = {"--no-deps", "--only-binary=:all:", "--target", folder};
  for (const std::string& requirement : requirements) {
    // The list comes from the project, and the installer is not confined: an option, a URL or a
    // file name would let it run the project's code.
    const std::string name = requirement.substr(0, requirement.find_first_of("<>=!~"));
    const bool plain =
        !name.empty() && name[0] != '-' &&
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos &&
        requirement.find_first_of("@/\\ ;") == std::string::npos;
    if (!plain) throw Error(fmt::format("'{}' is not a name with versions", requirement));
    // With a version after it, no name can be taken for a folder's.
    more.push_back(name == requirement ? name + ">=0" : requirement);
  }
  RunInstaller(InstallCommand(python, env, offline), more, env);
}

void InstallFiles(const toolchain::Python& python, const Strings& wheels, const Environment& env,
                  const fs::path& folder) {
  Strings more = {"--force-reinstall", "--no-deps"};
  if (!folder.empty()) more.insert(more.end(), {"--no-compile", "--target", folder});
  more.insert(more.end(), wheels.begin(), wheels.end());
  // No setting of pip's matters for a folder of ours, and uv fills one several times sooner.
  const bool with_uv = !folder.empty() && FindProgram("uv", env);
  if (with_uv) more.insert(more.end(), {"--no-config", "--no-cache"});
  RunInstaller(with_uv ? UvInstallCommand(python, true) : InstallCommand(python, env, true), more,
               env);
}

}  // namespace kiln::project::python
