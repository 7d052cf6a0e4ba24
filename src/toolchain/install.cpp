#include "toolchain/install.h"

#include <fmt/core.h>

#include "base/file_lock.h"
#include "base/log.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

constexpr const char* kToolchainFolder = "toolchain-1";
constexpr const char* kCompleteMark = ".complete";

}  // namespace

Installer::Installer(store::Store& store, Environment env, const Python& base, bool offline)
    : root_(store.root() / kToolchainFolder),
      env_(std::move(env)),
      base_prefix_(base.prefix),
      offline_(offline) {}

std::vector<fs::path> Installer::Installed(const fs::path& root) {
  std::vector<fs::path> prefixes = ListFolder(root / kToolchainFolder);
  std::erase_if(prefixes, [](const fs::path& prefix) { return !Present(prefix / kCompleteMark); });
  return prefixes;
}

// Virtual environments and conda prefixes hold their own path, so they are made in place, and a
// mark that is written last tells a whole one from the remains of a killed run.
fs::path Installer::InstallOnce(const std::string& label, const Pins& pins,
                                const Strings& also_keyed,
                                const std::function<void(const fs::path&)>& install) const {
  Hasher hasher;
  for (const std::string& field : also_keyed) hasher.Add(field);
  for (const Pin& pin : pins) hasher.Add(pin.name).Add(pin.version).Add(Join(pin.sha256, " "));
  fs::path prefix = root_ / fmt::format("{}-{}", label, hasher.Finish().Hex().substr(0, 12));
  const fs::path mark = prefix / kCompleteMark;
  if (Present(mark)) return prefix;
  if (offline_) {
    throw NotFetched(label + " is not installed yet", "build once without --offline to fetch it");
  }
  MakeDirectories(root_);
  const FileLock lock = FileLock::Acquire(prefix.string() + ".lock");
  if (Present(mark)) return prefix;
  log::Info(fmt::format("installing {} into {}", label, prefix.string()));
  RemoveTree(prefix);
  try {
    install(prefix);
    WriteFile(mark, "");
  } catch (...) {
    RemoveTree(prefix);
    throw;
  }
  return prefix;
}

}  // namespace kiln::toolchain
