#include "source/tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace kiln::source {
namespace {

bool HasEntry(const fs::path& folder, const char* name) {
  std::error_code error;
  return fs::exists(folder / name, error);
}

bool IsInGitFolder(const fs::path& name) {
  return std::find(name.begin(), name.end(), ".git") != name.end();
}

// Stale objects there would be linked into the wheel without being compiled.
bool IsBuildLeftover(const fs::path& path, const std::string& name) {
  if (name.ends_with(".whl") && !Contains(name, "/")) return true;
  if (name.starts_with("dist/")) return name.ends_with(".whl") || name.ends_with(".tar.gz");
  const bool from_setuptools = name == "build/lib" || name.starts_with("build/lib.") ||
                               name.starts_with("build/temp.") || name.starts_with("build/bdist.");
  return from_setuptools || (HasEntry(path, "CMakeCache.txt") && !HasEntry(path, "CMakeLists.txt"));
}

bool IsNotSource(const fs::path& path, const fs::path& name) {
  const fs::path last = name.filename();
  if (IsInGitFolder(name.parent_path())) return last == "hooks" || last == "lfs";
  return last == "__pycache__" || HasEntry(path, "CACHEDIR.TAG") || HasEntry(path, "pyvenv.cfg") ||
         HasEntry(path, "conda-meta") || IsBuildLeftover(path, name);
}

// Of a repository's own files, those that say which commit and tags a version comes from.
bool NamesCommit(const fs::path& name) {
  const std::string text = name;
  return name.filename() == "HEAD"
             ? !Contains(text, "/logs/")
             : Contains(text, "/refs/heads/") || Contains(text, "/refs/tags/") ||
                   name.filename() == "packed-refs";
}

}  // namespace

SourceTree::SourceTree(const fs::path& root, std::vector<fs::path> excluded)
    : root_(fs::weakly_canonical(root)), excluded_(std::move(excluded)) {
  std::error_code error;
  for (fs::path& path : excluded_) path = fs::weakly_canonical(path, error);
  std::vector<fs::path> above;
  AddFolder(root_, "", above);
}

void SourceTree::AddFolder(const fs::path& folder, const fs::path& name,
                           std::vector<fs::path>& above) {
  ThrowIfInterrupted();
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    paths.push_back(at->path());
  }
  if (error) throw InputError(fmt::format("cannot list {}: {}", folder.string(), error.message()));
  std::ranges::sort(paths);
  above.push_back(folder);
  for (const fs::path& path : paths) Add(path, name / path.filename(), above);
  above.pop_back();
}

void SourceTree::Add(const fs::path& path, const fs::path& name, std::vector<fs::path>& above) {
  if (IsNotSource(path, name)) return;
  std::error_code error;
  fs::path real = path;
  if (fs::is_symlink(path, error)) {
    real = fs::weakly_canonical(path, error);
    if (error) return;  // A loop.
    if (IsWithin(real, root_)) {
      entries_.push_back(
          {Entry::kLink, name, real.lexically_relative((root_ / name).parent_path())});
      return;
    }
    const auto leads_back = [&](const fs::path& folder) { return IsWithin(folder, real); };
    if (std::ranges::any_of(above, leads_back)) return;
  }
  if (std::ranges::count(excluded_, real) != 0) return;
  const fs::file_status status = fs::status(real, error);
  if (fs::is_regular_file(status)) {
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    entries_.push_back({Entry::kFile, name, real, executable});
  } else if (fs::is_directory(status)) {
    const bool objects =
        name.filename() == "objects" && IsInGitFolder(name) && HasEntry(path.parent_path(), "HEAD");
    entries_.push_back({objects ? Entry::kGitObjects : Entry::kFolder, name, real});
    if (!objects) AddFolder(real, name, above);
  }
}

Digest SourceTree::ContentDigest(store::Store& store) const {
  Hasher hasher;
  for (const Entry& entry : entries_) {
    if (entry.kind == Entry::kFolder || entry.kind == Entry::kGitObjects) continue;
    if (IsInGitFolder(entry.name.parent_path()) && !NamesCommit(entry.name)) continue;
    hasher.Add(entry.name.native());
    if (entry.kind == Entry::kLink) {
      hasher.Add("link").Add(entry.origin.native());
      continue;
    }
    const std::optional<Digest> digest = store.FileDigest(entry.origin);
    if (!digest) throw InputError("cannot read " + entry.origin.string(), "check its permissions");
    hasher.Add(entry.executable ? "program" : "file").Add(*digest);
  }
  return hasher.Finish();
}

void SourceTree::CopyTo(const fs::path& destination) const {
  MakeDirectories(destination);
  for (const Entry& entry : entries_) {
    ThrowIfInterrupted();
    const fs::path copy = destination / entry.name;
    switch (entry.kind) {
      case Entry::kFolder: MakeDirectories(copy); break;
      case Entry::kLink: fs::create_symlink(entry.origin, copy); break;
      case Entry::kGitObjects:
        WriteFile(copy / "info/alternates", entry.origin.string() + "\n");
        break;
      case Entry::kFile:
        fs::copy_file(entry.origin, copy);
        fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
        fs::last_write_time(copy, fs::last_write_time(entry.origin));
        break;
    }
  }
}

std::vector<fs::path> SourceTree::Borrowed() const {
  std::vector<fs::path> folders;
  for (const Entry& entry : entries_) {
    if (entry.kind == Entry::kGitObjects) folders.push_back(entry.origin);
  }
  return folders;
}

}  // namespace kiln::source
