#include "compile/cache/path_map.h"

#include <algorithm>

#include "compile/cache/real_paths.h"

namespace kiln::compile {
namespace {

bool Exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

}  // namespace

PathMap::PathMap(std::vector<Root> roots, fs::path cwd) : cwd_(std::move(cwd)) {
  for (const Root& root : roots) Add(root.name, root.path);
}

PathMap PathMap::For(const Request& request, const Arguments& options) {
  PathMap map(request.roots, request.cwd);
  const fs::path program = request.argv.at(0);
  if (DriverOf(program) == Driver::kNvcc) {
    // nvcc goes by either, depending on how it was linked to.
    std::error_code error;
    for (const fs::path& nvcc : {program, fs::canonical(program, error)}) {
      if (Exists(nvcc.parent_path() / "nvcc.profile"))
        map.Add("cuda", nvcc.parent_path().parent_path());
    }
  }
  for (const Argument& option : options) {
    if (!option.NamesPath() || option.IsInput() || !option.value.starts_with('/')) continue;
    const fs::path folder = Absolute(option.value);
    const bool torch = Exists(folder / "c10/macros/Macros.h") || Exists(folder / "libc10.so");
    if (torch && folder.parent_path().filename() == "torch") {
      map.Add("torch", folder.parent_path());
    } else if (Exists(folder / "Python.h")) {
      map.Add("python", folder);
    } else if (folder.parent_path() != "/usr" &&
               (Exists(folder / "cuda_runtime.h") || Exists(folder / "libcudart.so"))) {
      map.Add("cuda", folder.parent_path());
    }
    map.AddEnclosing(folder);
  }
  map.AddEnclosing(program);
  if (map.RootOf(request.cwd.native()) == nullptr && !IsWithin("/usr/include", request.cwd)) {
    map.Add("cwd", request.cwd);
  }
  KeepRealPaths(request, options, map.roots_);
  return map;
}

void PathMap::Add(const std::string& name, const fs::path& path) {
  const fs::path folder = Absolute(path);
  // Compilers disagree on which `=` ends the folder in a prefix map.
  if (folder == "/" || Contains(folder.native(), "=")) return;
  if (std::ranges::find(roots_, folder, &Root::path) != roots_.end()) return;
  std::string unique = name;
  for (int n = 2; std::ranges::find(roots_, unique, &Root::name) != roots_.end(); ++n) {
    unique = name + "-" + std::to_string(n);
  }
  // Outer before inner: compilers let the last prefix map that matches win.
  const auto inner =
      std::ranges::find_if(roots_, [&](const Root& root) { return IsWithin(root.path, folder); });
  roots_.insert(inner, {unique, folder});
}

void PathMap::AddEnclosing(const fs::path& path) {
  for (fs::path at = path; at.has_relative_path(); at = at.parent_path()) {
    if (at.filename() == "site-packages" || at.filename() == "dist-packages") {
      return Add("packages", at);
    }
    if (Exists(at / "pyvenv.cfg") || Exists(at / "conda-meta")) return Add("venv", at);
  }
}

const Root* PathMap::RootOf(std::string_view path) const {
  const auto found = std::find_if(roots_.rbegin(), roots_.rend(), [&](const Root& root) {
    const std::string& prefix = root.path.native();
    return path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/');
  });
  return found == roots_.rend() ? nullptr : &*found;
}

std::string PathMap::Map(std::string_view path) const {
  const Root* root = RootOf(path);
  if (root == nullptr) return std::string(path);
  return std::string(kPrefix).append(root->name).append(path.substr(root->path.native().size()));
}

std::string PathMap::Unmap(std::string_view path) const {
  if (!path.starts_with(kPrefix)) return std::string(path);
  const std::string_view rest = path.substr(kPrefix.size());
  const std::string_view name = rest.substr(0, rest.find('/'));
  const auto root = std::ranges::find(roots_, name, &Root::name);
  if (root == roots_.end()) return std::string(path);
  return std::string(root->path.native()).append(rest.substr(name.size()));
}

std::string PathMap::Anchor(std::string_view path) const {
  if (path.starts_with('/') || path.starts_with(kPrefix.substr(1))) return Map(path);
  return Map(cwd_.native()).append("/./").append(path);
}

std::string PathMap::MapText(std::string_view text) const {
  std::string result(text);
  for (auto root = roots_.rbegin(); root != roots_.rend(); ++root) {
    result = ReplaceAll(result, root->path.native() + "/", Map(root->path.native()) + "/");
  }
  return result;
}

std::string PathMap::UnmapText(std::string_view text) const {
  std::string result = ReplaceAll(text, kPrefix, kPrefix.substr(1));
  const auto restore = [&](const std::string& mapped, const std::string& real) {
    result = ReplaceAll(result, mapped.substr(mapped.starts_with(kPrefix) ? 1 : 0), real);
  };
  restore(Anchor(""), "");
  for (const Root& root : roots_) restore(Map(root.path.native()) + "/", root.path.native() + "/");
  return result;
}

}  // namespace kiln::compile
