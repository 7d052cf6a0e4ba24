#include "project/recipe/pinned_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/file_lock.h"
#include "base/hash.h"
#include "package/archive.h"
#include "project/recipe/mirrors.h"
#include "source/index.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

class PinMismatch : public Error {
 public:
  using Error::Error;
};

// As the lock file takes names.
std::string PlainFileName(std::string name) {
  const auto odd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(name, odd, '_');
  return name.starts_with('-') ? "_" + name : name;
}

}  // namespace

PinnedFiles::PinnedFiles(const Context& context, bool may_fetch)
    : context_(context), offline_(!may_fetch || context.options.offline) {}

fs::path PinnedFiles::Get(const std::string& request, const Download& download) {
  toolchain::ProvisionPolicy policy = context_.options.matrix.policy;
  policy.offline = offline_;
  if (!lock_) lock_.emplace(policy.lock_file, policy.LockMode());
  const fs::path root = context_.store.root() / "recipes-1/pinned";
  const auto keep = [&](const std::string& name) {
    const TempDir scratch = context_.store.MakeScratch();
    const fs::path file = download(scratch.path(), name);
    toolchain::Pin pin{file.filename(), "0", "", {HashFile(file).Hex()}};
    MakeDirectories(root / pin.sha256[0]);
    fs::rename(file, root / pin.sha256[0] / pin.name);
    return pin;
  };
  const toolchain::Pins pins = lock_->Pinned(request, [&] { return toolchain::Pins{keep("")}; });
  if (pins.size() != 1) {
    throw PinMismatch(
        fmt::format("{} pins {} files for '{}'", policy.lock_file.string(), pins.size(), request),
        "remove that [[pin]]");
  }
  const std::string& wanted = pins[0].sha256[0];
  fs::path file = root / wanted / pins[0].name;
  if (toolchain::Present(file) && HashFile(file).Hex() == wanted) return file;
  if (offline_) {
    throw toolchain::NotFetched(pins[0].name + " has not been downloaded",
                                "build once without --offline");
  }
  if (const std::string got = keep(pins[0].name).sha256[0]; got != wanted) {
    RemoveTree(root / got / pins[0].name);
    throw PinMismatch(fmt::format("{} has the SHA-256 {}, but {} pins {}", pins[0].name, got,
                                  policy.lock_file.string(), wanted),
                      "find out why it changed before you change the pin");
  }
  return file;
}

fs::path PinnedFiles::Sdist(const std::string& project, const std::string& version,
                            const fs::path& python) {
  const std::string requirement = version.empty() ? project : project + "==" + version;
  const fs::path archive =
      Get("pypi sdist: " + requirement, [&](const fs::path& folder, const std::string& name) {
        const source::IndexAccess access{python, context_.env};
        try {
          return name.empty() ? source::FetchSdist(access, requirement, folder).file
                              : source::FetchProjectFile(access, project, name, folder).file;
        } catch (const Error& error) {
          throw Error(fmt::format("cannot get the sdist of {}: {}", requirement, error.what()),
                      "give its source tree with --input NAME.src=PATH");
        }
      });
  fs::path tree = archive.parent_path() / "source";
  const FileLock lock = FileLock::Acquire(archive.parent_path() / ".lock");
  if (!toolchain::Present(tree)) {
    const TempDir scratch = context_.store.MakeScratch();
    fs::rename(package::ExtractArchive(archive, scratch / "unpacked"), tree);
  }
  return tree;
}

std::optional<fs::path> PinnedFiles::Sibling(const RecipeFacts& facts, const fs::path& relative) {
  const fs::path path = (facts.folder / relative).lexically_normal();
  if (facts.nixpkgs.empty() || !IsWithin(path, "pkgs") || failures_.contains(relative)) {
    return std::nullopt;
  }
  const std::string url = fmt::format("https://raw.githubusercontent.com/NixOS/nixpkgs/{}/{}",
                                      facts.nixpkgs, path.string());
  try {
    return Get(fmt::format("nixpkgs {}: {}", facts.nixpkgs, path.string()),
               [&](const fs::path& folder, const std::string&) {
                 fs::path file = folder / PlainFileName(path.filename());
                 Mirrors(context_.options.recipe.mirrors).Download(url, file);
                 return file;
               });
  } catch (const PinMismatch&) {
    throw;
  } catch (const toolchain::NotFetched&) {
    return std::nullopt;
  } catch (const Error& error) {
    failures_[relative] = error.what();  // It matters only if the build turns out to need the file.
    return std::nullopt;
  }
}

}  // namespace kiln::project::recipe
