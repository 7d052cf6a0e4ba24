#include "project/recipe/fetch.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/file_lock.h"
#include "base/http.h"
#include "base/log.h"
#include "nix/hashes.h"
#include "package/archive.h"
#include "source/git.h"
#include "source/index.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

std::string AddressOf(const Fetch& fetch) {
  return http::Redact(fetch.urls.at(0)) + (fetch.rev.empty() ? "" : " at " + fetch.rev);
}

nix::Hash HashOfDownload(const Fetch& fetch, const std::string& algorithm, const fs::path& path) {
  const bool flat =
      fetch.method == "file" && !fetch.executable && fs::is_regular_file(fs::symlink_status(path));
  return flat ? nix::HashOfFile(algorithm, path) : nix::HashOfTree(algorithm, path);
}

void RemoveGitData(const fs::path& tree) {
  std::vector<fs::path> found;
  for (fs::recursive_directory_iterator at(tree), end; at != end; ++at) {
    if (at->path().filename() != ".git") continue;
    found.push_back(at->path());
    at.disable_recursion_pending();
  }
  for (const fs::path& path : found) RemoveTree(path);
}

}  // namespace

Fetcher::Fetcher(const Context& context, const toolchain::Python& python, PostFetch post_fetch)
    : context_(context),
      python_(python),
      mirrors_(context.options.recipe.mirrors),
      post_fetch_(std::move(post_fetch)) {}

fs::path Fetcher::PathOf(const Node& node) const {
  return context_.store.root() / "recipes-1/downloads" / node.id / FolderNameOf(node);
}

void Fetcher::DownloadFromIndex(const std::string& url, const fs::path& file) const {
  const TempDir folder(file.parent_path());
  const fs::path address = url;
  const source::IndexAccess access{python_.executable, context_.env};
  try {
    const std::string project = address.parent_path().filename();
    fs::rename(source::FetchProjectFile(access, project, address.filename(), folder.path()).file,
               file);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot download {}: {}", address.filename().string(), error.what()));
  }
}

void Fetcher::Download(const std::string& url, const fs::path& file) const {
  if (url.starts_with("mirror://pypi/") && !mirrors_.Cover(url))
    return DownloadFromIndex(url, file);
  mirrors_.Download(url, file);
}

void Fetcher::Clone(const Fetch& fetch, const fs::path& folder) const {
  const source::GitSource source{fetch.urls.at(0), fetch.rev};
  Environment env = context_.env;
  // The hash is that of the files as they were committed, whatever the user's git would convert.
  AddGitSetting(env, "core.autocrlf", "false");
  env.emplace("GIT_LFS_SKIP_SMUDGE", "1");
  mirrors_.Configure(env);
  source::CheckOut(source, source::ResolveCommit(source, env), folder, env, fetch.submodules);
  RemoveGitData(folder);
}

void Fetcher::Obtain(const Fetch& fetch, const fs::path& scratch, const fs::path& result,
                     const std::string& or_else) const {
  if (fetch.method == "git") return Clone(fetch, result);
  const fs::path file = scratch / "download";
  for (const std::string& url : fetch.urls) {
    try {
      Download(url, file);
      break;
    } catch (const Error& error) {
      if (&url == &fetch.urls.back()) {
        throw Error(error.what(),
                    "check the network, or name a copy with --mirror FROM=TO" + or_else);
      }
      log::Warn(error.what(), "trying the next address");
    }
  }
  if (fetch.method == "file") {
    if (fetch.executable) fs::permissions(file, fs::perms::owner_exec, fs::perm_options::add);
    return fs::rename(file, result);
  }
  const fs::path top = package::ExtractArchive(file, scratch / "unpacked");
  fs::rename(fetch.strip_root ? top : scratch / "unpacked", result);
}

void Fetcher::Ensure(const Node& node, bool is_source) const {
  const Fetch& fetch = node.fetch;
  const std::string or_else = is_source ? ", or pass a copy that you have with --source PATH" : "";
  if (fetch.urls.empty()) throw InputError(fmt::format("the source {} has no URL", node.name));
  if (!fetch.unsupported.empty()) {
    throw InputError(fmt::format("cannot fetch {}: {} is not supported", AddressOf(fetch),
                                 Join(fetch.unsupported, " with ")),
                     "check it out yourself and pass it with --source PATH");
  }
  const nix::Hash wanted =
      fetch.hash.empty() ? nix::Hash{"sha256"} : nix::Hash::Parse(fetch.hash, fetch.algorithm);
  const fs::path path = PathOf(node);
  const FileLock lock = FileLock::Acquire(path.parent_path() / ".lock");
  if (toolchain::Present(path) && HashOfDownload(fetch, wanted.algorithm, path) == wanted) return;
  RemoveTree(path);
  if (context_.options.offline && !mirrors_.OnThisMachine(fetch.urls[0])) {
    throw Error(fmt::format("{} has not been downloaded, and --offline is set", AddressOf(fetch)),
                "build once without --offline" + or_else);
  }

  log::Info("Fetching " + AddressOf(fetch));
  const TempDir scratch = context_.store.MakeScratch();
  const fs::path result = scratch / "result/out";
  MakeDirectories(result.parent_path());
  Obtain(fetch, scratch.path(), result, or_else);
  if (!fetch.post_fetch.empty()) post_fetch_(node, result.parent_path());
  const nix::Hash got = HashOfDownload(fetch, wanted.algorithm, result);
  if (got != wanted) {
    throw Error(
        fmt::format("hash mismatch for {}\n  the recipe says: {}\n  the download is: {}",
                    AddressOf(fetch), fetch.hash.empty() ? "(none)" : wanted.Sri(), got.Sri()),
        "if you trust this download, put its hash in the recipe");
  }
  fs::rename(result, path);
}

}  // namespace kiln::project::recipe
