#include "source/git.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "package/archive.h"

namespace kiln::source {
namespace {

ProcessResult TryGit(Strings arguments, const fs::path& cwd, Environment env) {
  // A hook that starts us sets these for its own repository.
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) env.erase(name);
  env["GIT_TERMINAL_PROMPT"] = "0";  // It has no terminal, and would wait for ever.
  arguments.insert(arguments.begin(), "git");
  return RunProcess({.argv = arguments, .cwd = cwd, .env = env});
}

std::string Git(const GitSource& source, const Strings& arguments, const fs::path& cwd,
                const Environment& env) {
  const ProcessResult result = TryGit(arguments, cwd, env);
  if (result.ok()) return result.out;
  const std::string url = WithoutCredentials(source.url);
  throw InputError(
      fmt::format("git cannot get {}:\n{}", url, Trim(ReplaceAll(result.err, source.url, url))),
      "check the URL and the revision, or clone it yourself and build the folder");
}

bool LooksLikeCommit(const std::string& revision, std::size_t min_length) {
  return revision.size() >= min_length &&
         revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

std::optional<GitSource> GitSource::Parse(std::string text) {
  const bool marked = text.starts_with("git+");
  if (marked) text.erase(0, 4);
  const std::size_t scheme = text.find("://");
  if (scheme == std::string::npos && !text.starts_with("git@")) return std::nullopt;
  if (text.starts_with('-')) return std::nullopt;
  const std::string file = Split(text, '?')[0];
  if (!marked && (package::HasArchiveName(file) || file.ends_with(".whl"))) return std::nullopt;
  const std::size_t path =
      scheme == std::string::npos ? text.find(':') : text.find('/', scheme + 3);
  const std::size_t at = text.rfind('@');
  if (at == std::string::npos || path == std::string::npos || at < path) return GitSource{text, ""};
  return GitSource{text.substr(0, at), text.substr(at + 1)};
}

std::string ResolveCommit(const GitSource& source, const Environment& env) {
  if (LooksLikeCommit(source.revision, 40)) return source.revision;
  const std::string name = source.revision.empty() ? "HEAD" : source.revision;
  const Strings lines =
      SplitLines(Git(source, {"ls-remote", "--", source.url, name, name + "^{}"}, "", env));
  for (const std::string& wanted :
       {name, "refs/heads/" + name, "refs/tags/" + name + "^{}", "refs/tags/" + name}) {
    for (const std::string& line : lines) {
      const Strings fields = Split(line, '\t');
      if (fields.back() == wanted && LooksLikeCommit(fields[0], 40)) return fields[0];
    }
  }
  if (LooksLikeCommit(name, 7)) return name;
  throw InputError(
      fmt::format("{} has no branch or tag '{}'", WithoutCredentials(source.url), name),
      "name one after an @, as in git+URL@v1.0");
}

void CheckOut(const GitSource& source, const std::string& commit, const fs::path& destination,
              const Environment& env, bool submodules) {
  // The history stays, since versions are often made from tags; old file contents do not.
  Git(source, {"clone", "-q", "--no-checkout", "--filter=blob:none", "--", source.url, destination},
      "", env);
  const Strings checkout = {"checkout", "-q", "--detach", commit};
  if (!TryGit(checkout, destination, env).ok()) {  // On no branch, as a pull request's is.
    Git(source, {"fetch", "-q", "origin", commit}, destination, env);
    Git(source, checkout, destination, env);
  }
  Strings update = {"submodule", "update", "-q", "--init", "--recursive", "--jobs=4"};
  // Only a repository on this machine may name submodules on it.
  if (source.url.starts_with("file://")) {
    update.insert(update.begin(), {"-c", "protocol.file.allow=always"});
  }
  if (submodules) Git(source, update, destination, env);
  const std::string shown = WithoutCredentials(source.url);
  if (shown == source.url || !shown.starts_with("http")) return;
  // Submodules with relative URLs have inherited the password.
  const std::string host = source.url.substr(0, source.url.find('/', source.url.find("://") + 3));
  for (const fs::path& name : ListFiles(destination / ".git")) {
    if (name.filename() != "config") continue;
    const fs::path config = destination / ".git" / name;
    WriteFile(config, ReplaceAll(ReadFile(config), host, WithoutCredentials(host)));
  }
}

Strings RefsOfRemote(const GitSource& source, const Environment& env) {
  Strings refs = SplitLines(
      Git(source, {"ls-remote", "--refs", "--heads", "--tags", "--", source.url}, "", env));
  std::ranges::sort(refs);
  return refs;
}

Strings RefsOfClone(const GitSource& source, const fs::path& clone, const Environment& env) {
  const std::string listed = Git(
      source, {"for-each-ref", "--format=%(objectname)\t%(refname)", "refs/tags", "refs/remotes"},
      clone, env);
  Strings refs = SplitLines(ReplaceAll(listed, "\trefs/remotes/origin/", "\trefs/heads/"));
  std::erase_if(refs, [](const std::string& ref) { return ref.ends_with("\trefs/heads/HEAD"); });
  std::ranges::sort(refs);
  return refs;
}

std::string WithoutCredentials(const std::string& url) {
  const std::size_t scheme = url.find("://");
  if (scheme == std::string::npos) return url;
  const std::size_t at = url.rfind('@', url.find('/', scheme + 3));
  if (at == std::string::npos || at < scheme || url.substr(0, at).ends_with("ssh://git"))
    return url;
  return url.substr(0, scheme + 3) + url.substr(at + 1);
}

}  // namespace kiln::source
