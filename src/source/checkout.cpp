#include "source/checkout.h"

#include <algorithm>

#include "base/process.h"
#include "toolchain/probe.h"

namespace kiln::source {
namespace {

using toolchain::Present;

// The checkout's settings are the project's, and this runs outside the sandbox. So those that would
// have git start a program are overruled.
std::optional<std::string> AskGit(const fs::path& top, const Strings& arguments,
                                  const Environment& more = {}) {
  Environment env = CurrentEnvironment();
  if (!FindProgram("git", env)) return std::nullopt;
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) env.erase(name);
  env["GIT_ALLOW_PROTOCOL"] = "none";
  for (const auto& [name, value] : more) env[name] = value;
  Strings argv = {"git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  ProcessResult result = RunProcess({.argv = argv, .cwd = top, .env = env});
  return result.ok() ? std::optional(std::move(result.out)) : std::nullopt;
}

// Git rewrites the index whenever it notices a new time, as a shell's prompt makes it do.
std::string StagedFiles(store::Store& store, const fs::path& top, const std::string& index) {
  const std::string bytes = HashBytes(index).Hex();
  return toolchain::Remember(store, {"git-index-1", bytes}, [&] {
    const TempDir scratch = store.MakeScratch();
    WriteFile(scratch / "index", index);
    const std::optional<std::string> listed =
        AskGit(top, {"ls-files", "--stage", "-v", "-z"}, {{"GIT_INDEX_FILE", scratch / "index"}});
    return toolchain::ProbeResult{
        listed ? HashBytes(*listed).Hex() : bytes, {}, listed.has_value()};
  });
}

// What a file of one line names, seen from the file's folder.
fs::path PathIn(const fs::path& file, std::string_view lead = "") {
  const std::string text = TryReadFile(file).value_or("");
  if (text.empty() || !text.starts_with(lead)) return {};
  return toolchain::Resolved(file.parent_path() / Trim(std::string_view(text).substr(lead.size())));
}

void AddFiles(const fs::path& folder, const Strings& names, GitFolder& git) {
  for (const std::string& name : names) {
    std::error_code error;
    std::vector<fs::path> found = {name};
    if (fs::is_directory(folder / name, error)) {
      found = ListFiles(folder / name);
      for (fs::path& file : found) file = name / file;
    }
    for (const fs::path& file : found) {
      if (!fs::is_regular_file(folder / file, error) || file.extension() == ".lock") continue;
      if (std::optional<std::string> bytes = TryReadFile(folder / file)) git.files[file] = *bytes;
    }
  }
}

void Borrow(const fs::path& objects, GitFolder& git) {
  if (!Present(objects) || std::ranges::count(git.borrowed, objects) != 0) return;
  git.borrowed.push_back(objects);
  for (const std::string& line :
       SplitLines(TryReadFile(objects / "info/alternates").value_or(""))) {
    if (fs::path(line).filename() == "objects") Borrow(Absolute(line, objects), git);
  }
}

}  // namespace

std::optional<GitFolder> GitFolder::Read(store::Store& store, const fs::path& dot_git) {
  const bool is_folder = fs::is_directory(dot_git);
  const fs::path own = is_folder ? dot_git : PathIn(dot_git, "gitdir:");
  if (own.empty() || !Present(own / "HEAD")) return std::nullopt;
  const fs::path common = Present(own / "commondir") ? PathIn(own / "commondir") : own;

  GitFolder git;
  AddFiles(common, {"config", "info", "packed-refs", "refs", "reftable", "shallow"}, git);
  Strings names = {"HEAD", "index", "config.worktree", "info/sparse-checkout"};
  for (const fs::path& entry : ListFolder(own)) {
    if (entry.stem() == "sharedindex") names.push_back(entry.filename());
  }
  AddFiles(own, names, git);
  // Of two settings the last holds.
  git.files["config"] += "\n[core]\n\tbare = false\n\tworktree = ..\n";

  Hasher hasher;
  for (const auto& [name, bytes] : git.files) {
    hasher.Add(name.native());
    hasher.Add(name == "index" ? StagedFiles(store, dot_git.parent_path(), bytes) : bytes);
  }
  git.digest = hasher.Finish();
  const fs::path objects = toolchain::Resolved(common / "objects");
  Borrow(objects, git);
  git.files["objects/info/alternates"] = objects.string() + "\n";
  return git;
}

fs::path EnclosingCheckout(const fs::path& folder) {
  for (fs::path at = folder; at != at.root_path(); at = at.parent_path()) {
    if (Present(at / ".git")) return at;
  }
  return {};
}

std::set<fs::path> IgnoredPaths(const fs::path& top) {
  if (!Present(top / ".git")) return {};
  const Strings ask = {"ls-files",           "-z",         "--others", "--ignored",
                       "--exclude-standard", "--directory"};
  std::set<fs::path> paths;
  for (std::string name : SplitAny(AskGit(top, ask).value_or(""), {"\0", 1})) {
    if (name.ends_with('/')) name.pop_back();
    paths.emplace(name);
  }
  return paths;
}

Strings EmptySubmodules(const fs::path& top) {
  Strings empty;
  for (const std::string& line : SplitLines(TryReadFile(top / ".gitmodules").value_or(""))) {
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos || Trim(line.substr(0, equals)) != "path") continue;
    const std::string folder(Trim(ReplaceAll(line.substr(equals + 1), "\"", "")));
    if (ListFolder(top / folder).empty()) empty.push_back(folder);
  }
  return empty;
}

}  // namespace kiln::source
