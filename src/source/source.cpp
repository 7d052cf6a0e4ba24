#include "source/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "package/archive.h"
#include "source/git.h"
#include "toolchain/probe.h"

namespace kiln::source {
namespace {

// A download's key -> the hex digest of its blob.
constexpr store::Table kDownloads{"python-download-1"};

Source SourceOfTree(std::shared_ptr<const SourceTree> tree, const fs::path& root,
                    const fs::path& subdirectory) {
  return {.digest = tree->ContentDigest(),
          .copy_to =
              [tree](const fs::path& to) {
                return SourceCopy{to, tree->CopyTo(to)};
              },
          .subdirectory = subdirectory,
          .original = root,
          .git_objects = tree->GitObjects(),
          .linked_data = tree->LinkedData()};
}

Source OpenFolder(const fs::path& given, const SourceOptions& options) {
  const fs::path folder = fs::canonical(given);
  const fs::path top = EnclosingCheckout(folder);
  const std::set<fs::path> ignored = top.empty() ? std::set<fs::path>() : IgnoredPaths(top);
  TreeFilter filter{options.excluded, options.exclude_patterns};
  const fs::path project = folder.lexically_relative(top);
  // Some keep their settings in a checkout of their whole home folder.
  const bool is_home = IsWithin(toolchain::Resolved(Lookup(options.access.env, "HOME")), top);
  const auto holds_project = [&](const fs::path& path) { return IsWithin(project, path); };
  if (!top.empty() && top != folder && !is_home && std::ranges::none_of(ignored, holds_project)) {
    const auto tree = std::make_shared<const SourceTree>(
        options.store, top, TreeFilter{filter.excluded, filter.patterns, project, ignored});
    if (!tree->too_large()) return SourceOfTree(tree, top, project);
    log::Note(
        fmt::format("the rest of the checkout {} is too large to copy, so the build sees "
                    "nothing above {}; --exclude makes it smaller",
                    top.string(), project.string()));
  }
  for (const fs::path& path : ignored) filter.ignored.insert(path.lexically_relative(project));
  return SourceOfTree(std::make_shared<const SourceTree>(options.store, folder, filter), folder,
                      "");
}

Source OpenArchive(const fs::path& archive, store::Store& store) {
  const std::optional<Digest> digest = store.FileDigest(archive);
  if (!digest) throw InputError("cannot read " + archive.string(), "check its permissions");
  return {*digest, [archive](const fs::path& to) {
            const fs::path top = package::ExtractArchive(archive, to);
            return SourceCopy{top, HashFile(archive)};
          }};
}

void RefuseIfOffline(const SourceSpec& spec, const SourceOptions& options) {
  if (!options.access.offline) return;
  throw InputError(fmt::format("{} has to be downloaded, and --offline is set", spec.Shown()),
                   "download it elsewhere, and give the file or folder");
}

Source OpenGit(const SourceSpec& spec, const SourceOptions& options) {
  const GitSource git = GitSource::Parse(spec.location).value_or(GitSource());
  if (!git.url.starts_with("file://")) RefuseIfOffline(spec, options);
  const std::string commit = ResolveCommit(git, options.access.env);
  // Versions are often made from tags, which can come and go while the commit stays.
  const auto identity = [url = WithoutCredentials(git.url), commit](const Strings& refs) {
    return Hasher().Add(url).Add(commit).Add(Join(refs, "\n")).Finish();
  };
  const auto copy_to = [git, commit, identity, env = options.access.env](const fs::path& to) {
    log::Info(fmt::format("Cloning {} at {:.12}", WithoutCredentials(git.url), commit));
    CheckOut(git, commit, to, env);
    return SourceCopy{to, identity(RefsOfClone(git, to, env))};
  };
  return {
      identity(RefsOfRemote(git, options.access.env)), copy_to, spec.subdirectory,
      fmt::format("git+{}@{}{}", git.url, commit,
                  spec.subdirectory.empty() ? "" : "#subdirectory=" + spec.subdirectory.string())};
}

// Whether asking again could only give the same file.
bool IsPinned(const SourceSpec& spec) {
  if (spec.kind == SourceSpec::kUrl) return !spec.hashes.empty();
  return Contains(spec.location, "==") && !Contains(spec.location, "*");
}

Digest DownloadKey(const SourceSpec& spec, const Environment& env) {
  Hasher hasher;
  hasher.Add(spec.location + (spec.hashes.empty() ? "" : "#" + Join(spec.hashes, "#")));
  for (const auto& [name, value] : env) {
    const bool names_index = Contains(name, "INDEX") || name.ends_with("FIND_LINKS");
    if (names_index && (name.starts_with("PIP_") || name.starts_with("UV_"))) {
      hasher.Add(name).Add(value);
    }
  }
  return hasher.Finish();
}

Downloaded Download(const SourceSpec& spec, const IndexAccess& access, const fs::path& folder) {
  try {
    const auto fetch = spec.kind == SourceSpec::kUrl ? FetchUrl : FetchSdist;
    Downloaded downloaded = fetch(access, spec.location, folder);
    log::Info("Using " + downloaded.file.filename().string());
    return downloaded;
  } catch (const Error& error) {
    throw InputError(fmt::format("cannot get {}: {}", spec.Shown(), error.what()),
                     "check the name, the version and the package index, or give a downloaded "
                     "sdist or a git URL");
  }
}

Source OpenDownload(const SourceSpec& spec, const SourceOptions& options) {
  store::Store& store = options.store;
  const auto scratch = std::make_shared<TempDir>(store.MakeScratch());
  const Digest key = DownloadKey(spec, options.access.env);
  const std::optional<Digest> known =
      Digest::FromHex(store.GetRecord(kDownloads, key).value_or(""));
  const bool use_known = known && (IsPinned(spec) || options.access.offline);
  std::optional<std::string> bytes = use_known ? store.GetPrivateBlob(*known) : std::nullopt;
  fs::path archive = *scratch / "sdist";
  if (bytes) {
    WriteFile(archive, *bytes);
  } else {
    const auto [file, remote] = Download(spec, options.access, scratch->path());
    archive = file;
    bytes = ReadFile(archive);
    spec.CheckHashes(*bytes);
    if (remote) store.PutRecord(kDownloads, key, store.PutPrivateBlob(*bytes).Hex());
  }
  const Digest digest = HashBytes(*bytes);
  const auto copy_to = [scratch, archive, digest](const fs::path& to) {
    return SourceCopy{package::ExtractArchive(archive, to), digest};
  };
  return {digest, copy_to, spec.subdirectory};
}

}  // namespace

Source OpenSource(const SourceSpec& spec, const SourceOptions& options) {
  if (spec.IsWheel()) {
    throw InputError(spec.Shown() + " is a wheel, which is built already",
                     "give the project's sdist or folder, or check it with `torchkiln audit`");
  }
  switch (spec.kind) {
    case SourceSpec::kFolder: return OpenFolder(spec.location, options);
    case SourceSpec::kArchive: return OpenArchive(spec.location, options.store);
    case SourceSpec::kGit: return OpenGit(spec, options);
    case SourceSpec::kUrl:
    case SourceSpec::kRequirement: break;
  }
  return OpenDownload(spec, options);
}

}  // namespace kiln::source
