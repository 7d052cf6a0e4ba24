#include "compile/shim/roots.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

namespace kiln::compile::shim {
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
  const Strings endings = {".cu", ".cpp", ".cc", ".cxx", ".c", ".hip", ".C"};
  for (const std::string& argument : argv) {
    if (!argument.starts_with('-') &&
        std::ranges::count(endings, fs::path(argument).extension().string()) != 0) {
      return Absolute(argument, cwd);
    }
  }
  return {};
}

fs::path ProjectAround(const fs::path& folder) {
  fs::path top = NearestWith(folder, {"setup.py", "pyproject.toml"});
  if (!top.empty()) return top;
  const Markers lists = {"CMakeLists.txt", "meson.build"};
  top = NearestWith(folder, lists);
  while (top.has_relative_path() && HoldsAny(top.parent_path(), lists)) top = top.parent_path();
  return top;
}

// The path in "-I/a/b", "-Wl,-rpath,/a/b" or "/a/b".
std::string PathIn(const std::string& argument) {
  const std::size_t slash = argument.find('/');
  const bool absolute =
      slash == 0 || (slash != std::string::npos && argument.starts_with('-') &&
                     (slash == 2 || Contains("=,", argument.substr(slash - 1, 1))));
  return absolute ? argument.substr(slash) : "";
}

class RootList {
 public:
  explicit RootList(std::vector<Root> known) : roots_(std::move(known)) {}

  bool Has(std::string_view name) const {
    return std::ranges::find(roots_, name, &Root::name) != roots_.end();
  }
  bool Covers(const fs::path& path) const {
    return std::ranges::any_of(roots_, [&](const Root& root) { return IsWithin(path, root.path); });
  }
  void Add(const std::string& name, const fs::path& path) {
    if (!path.has_relative_path() || path == "/usr" || path == "/usr/local") return;
    if (std::ranges::find(roots_, path, &Root::path) != roots_.end()) return;
    std::string free_name = name;
    for (int number = 2; Has(free_name); ++number) free_name = fmt::format("{}-{}", name, number);
    roots_.push_back({free_name, path});
  }
  std::vector<Root> Take() { return std::move(roots_); }

 private:
  std::vector<Root> roots_;
};

void AddEnvironmentRoots(const Strings& argv, RootList& roots) {
  for (std::size_t index = 1; index < argv.size(); ++index) {
    const std::string path = PathIn(argv[index]);
    for (const std::string_view name : {"/site-packages/", "/dist-packages/"}) {
      const std::size_t at = path.find(name);
      if (at != std::string::npos) roots.Add("packages", path.substr(0, at + name.size() - 1));
    }
    if (path.ends_with("/include") && HoldsAny(fs::path(path).parent_path(), {"pyvenv.cfg"})) {
      roots.Add("venv", path);
    }
  }
}

}  // namespace

std::vector<Root> RootsOfCall(const Strings& argv, const fs::path& cwd, std::vector<Root> known) {
  RootList roots(std::move(known));
  const fs::path file = SourceFileOf(argv, cwd);
  AddEnvironmentRoots(argv, roots);
  const fs::path build = NearestWith(cwd, {"CMakeCache.txt", "build.ninja"});
  if (!roots.Has("source") && !roots.Covers(file)) {
    // A generated source says nothing of where its project is, as with load_inline().
    const bool generated =
        IsWithin(file, build) && !HoldsAny(build, {"setup.py", "pyproject.toml"});
    const fs::path project = ProjectAround(file.empty() ? cwd : file.parent_path());
    if (!project.empty() && !(generated && file.parent_path() == build)) {
      roots.Add("source", project);
    } else if (!generated) {
      roots.Add("source", file.parent_path());
    }
  }
  if (!roots.Has("build")) {
    roots.Add("build", build.empty() && !roots.Covers(cwd) ? cwd : build);
  }
  return roots.Take();
}

}  // namespace kiln::compile::shim
