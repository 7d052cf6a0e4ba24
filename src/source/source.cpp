#include "source/source.h"

#include <fmt/core.h>

#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "package/archive.h"
#include "source/git.h"
#include "source/tree.h"

namespace kiln::source {
namespace {

// A download's key -> the hex digest of its blob.
constexpr store::Table kDownloads{"python-download-1"};

Source OpenFolder(const fs::path& folder, const SourceOptions& options) {
  const auto tree = std::make_shared<SourceTree>(folder, options.excluded);
  const auto copy_to = [tree](const fs::path& destination) {
    tree->CopyTo(destination);
    return destination;
  };
  return {tree->ContentDigest(options.store), copy_to, tree->Borrowed()};
}

Source OpenArchive(const fs::path& archive, store::Store& store) {
  if (archive.extension() == ".whl") {
    throw InputError(archive.string() + " is a wheel, which is built already",
                     "give the project's sdist or folder, or check it with `torchkiln audit`");
  }
  const std::optional<Digest> digest = store.FileDigest(archive);
  if (!digest) throw InputError("cannot read " + archive.string(), "check its permissions");
  return {*digest, [archive](const fs::path& to) { return package::ExtractArchive(archive, to); }};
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
  const auto copy_to = [git, commit, env = options.access.env](const fs::path& destination) {
    log::Info(fmt::format("Cloning {} at {:.12}", WithoutCredentials(git.url), commit));
    CheckOut(git, commit, destination, env);
    return destination;
  };
  return {Hasher().Add(WithoutCredentials(git.url)).Add(commit).Finish(), copy_to};
}

// Whether asking again could only give the same file.
bool IsPinned(const SourceSpec& spec) {
  if (spec.kind == SourceSpec::kUrl) return Contains(spec.location, "#sha256=");
  return Contains(spec.location, "==") && !Contains(spec.location, "*");
}

Digest DownloadKey(const SourceSpec& spec, const Environment& env) {
  Hasher hasher;
  hasher.Add(spec.location);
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
    if (remote) store.PutRecord(kDownloads, key, store.PutPrivateBlob(*bytes).Hex());
  }
  return {HashBytes(*bytes),
          [scratch, archive](const fs::path& to) { return package::ExtractArchive(archive, to); }};
}

// Takes "#subdirectory=DIR" and "#egg=NAME" off the end of a URL.
fs::path TakeSubdirectory(std::string& url) {
  const std::size_t mark = url.find('#');
  if (mark == std::string::npos) return {};
  const Strings fields = Split(url.substr(mark + 1), '&');
  url.erase(mark);
  fs::path subdirectory;
  for (const std::string& field : fields) {
    if (field.starts_with("sha256=")) url += "#" + field;
    if (field.starts_with("subdirectory=")) subdirectory = field.substr(field.find('=') + 1);
  }
  if (!IsWithin(Absolute(subdirectory, "/project"), "/project") || subdirectory.is_absolute()) {
    throw InputError(fmt::format("the subdirectory '{}' leads outside", subdirectory.string()));
  }
  return subdirectory;
}

}  // namespace

SourceSpec SourceSpec::Parse(const std::string& typed) {
  std::error_code error;
  if (fs::is_directory(typed, error)) return {kFolder, Absolute(typed)};
  if (fs::exists(typed, error)) {
    const fs::path path = Absolute(typed);
    const bool describes_folder =
        path.filename() == "setup.py" || path.filename() == "pyproject.toml";
    return describes_folder ? SourceSpec{kFolder, path.parent_path()} : SourceSpec{kArchive, path};
  }
  std::string url = typed;
  // "name @ URL"
  const std::size_t at = url.find('@');
  if (at < url.find_first_of(":/") && Contains(url, "://")) url = Trim(url.substr(at + 1));
  if (!Contains(url, "://") && !url.starts_with("git@")) return {kRequirement, typed};
  const fs::path subdirectory = TakeSubdirectory(url);
  return {GitSource::Parse(Split(url, '#')[0]) ? kGit : kUrl, url, subdirectory};
}

std::string_view SourceSpec::KindName() const {
  switch (kind) {
    case kFolder: return "folder";
    case kArchive: return "sdist";
    case kGit: return "git";
    case kUrl: return "url";
    case kRequirement: break;
  }
  return "requirement";
}

std::string SourceSpec::Shown() const { return WithoutCredentials(location); }

Source OpenSource(const SourceSpec& spec, const SourceOptions& options) {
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
