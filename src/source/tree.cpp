#include "source/tree.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "toolchain/probe.h"

namespace kiln::source {
namespace {

using toolchain::Present;

// Past these, what git ignores is data whatever it holds.
constexpr std::uint64_t kMaxIgnoredFiles = 20'000;
constexpr std::uint64_t kMaxIgnoredBytes = 256 << 20;
constexpr std::uint64_t kMaxIgnoredFileBytes = 4 << 20;  // For one file that is no code.
// Of a checkout, outside the project.
constexpr std::uint64_t kMaxOutsideFiles = 100'000;
constexpr std::uint64_t kMaxOutsideBytes = 1 << 30;

bool IsCacheOrEnvironment(const fs::path& folder) {
  return folder.filename() == "__pycache__" || Present(folder / "CACHEDIR.TAG") ||
         Present(folder / "pyvenv.cfg") || Present(folder / "conda-meta");
}

// Stale objects there would be linked into the wheel without being compiled. `name` is from the
// project.
bool IsBuildLeftover(const fs::path& path, const std::string& name, bool is_folder) {
  if (name.ends_with(".whl") && !Contains(name, "/")) return true;
  if (name.starts_with("dist/")) return name.ends_with(".whl") || name.ends_with(".tar.gz");
  const bool from_setuptools = name == "build/lib" || name.starts_with("build/lib.") ||
                               name.starts_with("build/temp.") || name.starts_with("build/bdist.");
  return from_setuptools ||
         (is_folder && Present(path / "CMakeCache.txt") && !Present(path / "CMakeLists.txt"));
}

bool IsCode(const fs::path& file) {
  static const Strings extensions = SplitAny(
      ".a .c .cc .cmake .cpp .cu .cubin .cuh .cxx .fatbin .h .hh .hip .hpp .in .inc .inl .ninja .o "
      ".ptx .pxd .py .pyi .pyx .so .toml");
  return std::ranges::count(extensions, file.extension().native()) != 0 ||
         file.filename() == "PKG-INFO" || Contains(file.filename().native(), ".so.");
}

// Of a file or folder that git ignores.
bool IsData(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    return !IsCode(path) && fs::file_size(path, error) > kMaxIgnoredFileBytes && !error;
  }
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  bool has_code = false;
  for (fs::recursive_directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code unreadable;
    if (!at->is_regular_file(unreadable)) continue;
    has_code = has_code || IsCode(at->path());
    bytes += at->file_size(unreadable);
    if (++files > kMaxIgnoredFiles || bytes > kMaxIgnoredBytes) return true;
  }
  return files != 0 && !has_code;
}

}  // namespace

SourceTree::SourceTree(store::Store& store, const fs::path& root, TreeFilter filter)
    : store_(store), root_(fs::weakly_canonical(root)), filter_(std::move(filter)) {
  for (fs::path& path : filter_.excluded) path = toolchain::Resolved(path);
  std::vector<fs::path> above;
  AddFolder(root_, "", above);
}

bool SourceTree::too_large() const {
  return outside_files_ > kMaxOutsideFiles || outside_bytes_ > kMaxOutsideBytes;
}

bool SourceTree::IsInProject(const fs::path& name) const {
  return filter_.project.empty() || IsWithin(name, filter_.project) ||
         IsWithin(filter_.project, name);
}

bool SourceTree::IsExcluded(const fs::path& name) const {
  return std::ranges::any_of(filter_.patterns, [&](std::string pattern) {
    while (pattern.ends_with('/')) pattern.pop_back();
    if (!Contains(pattern, "/")) return fnmatch(pattern.c_str(), name.filename().c_str(), 0) == 0;
    const fs::path from_root = (filter_.project / fs::path(pattern).relative_path());
    return fnmatch(from_root.lexically_normal().c_str(), name.c_str(),
                   Contains(pattern, "**") ? 0 : FNM_PATHNAME) == 0;
  });
}

void SourceTree::AddFolder(const fs::path& folder, const fs::path& name,
                           std::vector<fs::path>& above) {
  ThrowIfInterrupted();
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    paths.push_back(at->path());
  }
  if (error && IsInProject(name)) {
    throw InputError(fmt::format("cannot list {}: {}", folder.string(), error.message()),
                     "check its permissions, or leave it out with --exclude");
  }
  std::ranges::sort(paths);
  above.push_back(folder);
  for (const fs::path& path : paths) {
    if (!too_large()) Add(path, name / path.filename(), above);
  }
  above.pop_back();
}

void SourceTree::Add(const fs::path& path, const fs::path& name, std::vector<fs::path>& above) {
  const bool leads_to_project = IsWithin(filter_.project, name);
  if (!leads_to_project && IsExcluded(name)) return;
  if (name.filename() == ".git") {
    if (!filter_.with_git) return;
    if (std::optional<GitFolder> git = GitFolder::Read(store_, path)) git_folders_[name] = *git;
    return;
  }
  std::error_code error;
  const bool is_link = fs::is_symlink(path, error);
  const fs::path real = is_link ? fs::weakly_canonical(path, error) : path;
  if (error) return;  // A loop.
  const fs::file_status status = fs::status(real, error);
  const bool is_folder = fs::is_directory(status);
  const bool in_project = IsInProject(name);
  const fs::path own_name = name.lexically_relative(filter_.project);
  if (!leads_to_project && ((is_folder && IsCacheOrEnvironment(path)) ||
                            (in_project && IsBuildLeftover(path, own_name, is_folder)))) {
    return;
  }
  if (is_link && IsWithin(real, root_)) {
    entries_.push_back({Entry::kLink, name, real.lexically_relative((root_ / name).parent_path())});
    return;
  }
  const auto leads_back = [&](const fs::path& folder) { return IsWithin(folder, real); };
  if (is_link && std::ranges::any_of(above, leads_back)) return;
  if (!leads_to_project && std::ranges::count(filter_.excluded, real) != 0) return;

  // Backends write to build/.
  if (filter_.ignored.contains(name) && own_name != "build" && (!in_project || IsData(real))) {
    if (in_project || is_folder) entries_.push_back({Entry::kData, name, real});
  } else if (is_folder) {
    entries_.push_back({Entry::kFolder, name, real});
    AddFolder(real, name, above);
  } else if (fs::is_regular_file(status)) {
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    entries_.push_back({Entry::kFile, name, real, executable});
    if (in_project) return;
    ++outside_files_;
    outside_bytes_ += fs::file_size(real, error);
  }
}

Digest SourceTree::DigestWith(const std::function<Digest(const Entry&)>& digest_of_file) const {
  Hasher hasher;
  for (const Entry& entry : entries_) {
    hasher.Add(entry.name.native()).Add(std::to_string(entry.kind));
    if (entry.kind == Entry::kFile) {
      hasher.Add(entry.executable ? "program" : "file").Add(digest_of_file(entry));
    } else if (entry.kind != Entry::kFolder) {
      hasher.Add(entry.origin.native());
    }
  }
  for (const auto& [name, git] : git_folders_) hasher.Add(name.native()).Add(git.digest);
  return hasher.Finish();
}

Digest SourceTree::ContentDigest() const {
  return DigestWith([&](const Entry& entry) {
    if (const std::optional<Digest> digest = store_.FileDigest(entry.origin)) return *digest;
    throw InputError("cannot read " + entry.origin.string(),
                     "check its permissions, or leave it out with --exclude");
  });
}

Digest SourceTree::CopyTo(const fs::path& destination) const {
  MakeDirectories(destination);
  for (const Entry& entry : entries_) {
    ThrowIfInterrupted();
    const fs::path copy = destination / entry.name;
    if (entry.kind == Entry::kFolder) {
      MakeDirectories(copy);
    } else if (entry.kind != Entry::kFile) {
      fs::create_symlink(entry.origin, copy);
    } else if (std::error_code error; fs::copy_file(entry.origin, copy, error)) {
      fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
      fs::permissions(copy, fs::perms::owner_exec,
                      entry.executable ? fs::perm_options::add : fs::perm_options::remove);
      const fs::file_time_type time = fs::last_write_time(entry.origin, error);
      if (!error) fs::last_write_time(copy, time);
    } else if (Present(entry.origin)) {  // Else an editor's, which has come and gone.
      throw Error(fmt::format("cannot copy {}: {}", entry.origin.string(), error.message()));
    }
  }
  for (const auto& [name, git] : git_folders_) {
    MakeDirectories(destination / name / "refs");
    for (const auto& [file, bytes] : git.files) WriteFile(destination / name / file, bytes);
  }
  return DigestWith([&](const Entry& entry) {
    return Present(destination / entry.name) ? HashFile(destination / entry.name) : Digest();
  });
}

std::vector<fs::path> SourceTree::GitObjects() const {
  std::vector<fs::path> folders;
  for (const auto& [name, git] : git_folders_) {
    folders.insert(folders.end(), git.borrowed.begin(), git.borrowed.end());
  }
  return folders;
}

std::vector<SourceTree::Link> SourceTree::LinkedData() const {
  std::vector<Link> links;
  for (const Entry& entry : entries_) {
    if (entry.kind == Entry::kData) links.push_back({entry.name, entry.origin});
  }
  return links;
}

}  // namespace kiln::source
