#include "shim/roots.h"

#include <algorithm>
#include <initializer_list>

#include "compile/command/invocation.h"

namespace kiln::shim {
namespace {

using Markers = std::initializer_list<const char*>;

bool HoldsAny(const fs::path& folder, Markers markers) {
  std::error_code error;
  return std::ranges::any_of(markers,
                             [&](const char* name) { return fs::exists(folder / name, error); });
}

// Empty if there is none.
fs::path NearestWith(fs::path folder, Markers markers) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (HoldsAny(folder, markers)) return folder;
  }
  return {};
}

// Empty for a link.
fs::path SourceFileOf(const Strings& argv, const fs::path& cwd) {
  const std::string source = compile::SourceAmong(argv);
  return source.empty() ? fs::path() : Absolute(source, cwd);
}

fs::path ProjectAround(const fs::path& folder) {
  fs::path top = NearestWith(folder, {"setup.py", "pyproject.toml"});
  if (!top.empty()) return top;
  const Markers lists = {"CMakeLists.txt", "meson.build"};
  top = NearestWith(folder, lists);
  while (top.has_relative_path() && HoldsAny(top.parent_path(), lists)) top = top.parent_path();
  return top;
}

// Empty for a source that was generated in the build folder, as by load_inline().
fs::path SourceRoot(const fs::path& file, const fs::path& cwd, const fs::path& build) {
  if (file.empty()) return ProjectAround(cwd);
  fs::path folder = file.parent_path();
  if (folder == build && !HoldsAny(build, {"setup.py", "pyproject.toml"})) return {};
  fs::path project = ProjectAround(folder);
  if (!project.empty()) return project;
  if (IsWithin(file, build)) return {};
  // With nothing to mark a project, m1/a.cu and m2/a.cu are two files of the one where we began.
  std::error_code error;
  const fs::path start = fs::current_path(error);
  return build.empty() && start.has_relative_path() && IsWithin(folder, start) ? start : folder;
}

bool IsUnderAny(const fs::path& path, const std::vector<compile::Root>& roots) {
  return std::ranges::any_of(roots,
                             [&](const compile::Root& root) { return IsWithin(path, root.path); });
}

void AddRoot(const std::string& name, const fs::path& path, std::vector<compile::Root>& roots) {
  const bool taken = std::ranges::any_of(
      roots, [&](const compile::Root& root) { return root.name == name || root.path == path; });
  if (!taken && path.has_relative_path()) roots.push_back({name, path});
}

}  // namespace

std::vector<compile::Root> RootsOfCall(const Strings& argv, const fs::path& cwd,
                                       std::vector<compile::Root> known) {
  const fs::path build = NearestWith(cwd, {"CMakeCache.txt", "build.ninja"});
  if (known.empty()) {
    AddRoot("source", SourceRoot(SourceFileOf(argv, cwd), cwd, build), known);
    AddRoot("build", build.empty() && !IsUnderAny(cwd, known) ? cwd : build, known);
  } else if (IsUnderAny(build, known)) {
    AddRoot("build", build, known);
  }
  return known;
}

}  // namespace kiln::shim
