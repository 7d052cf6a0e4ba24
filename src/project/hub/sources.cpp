#include "project/hub/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/embedded.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

using toolchain::Present;

bool HasNativeExtension(const fs::path& path) {
  static const std::set<fs::path> extensions = {".h",   ".hh",  ".hpp", ".hxx", ".cuh", ".inl",
                                                ".inc", ".ipp", ".tpp", ".def", ".c",   ".cc",
                                                ".cpp", ".cxx", ".cu",  ".hip", ".mm",  ".metal"};
  return extensions.contains(path.extension());
}

// Environments, CMake trees and built variants: what is there must not change the ops id.
bool IsWorkProduct(const fs::path& folder) {
  const std::string name = folder.filename();
  if (name.starts_with('.') || name == "__pycache__") return true;
  if (package::IsVariantName(name) && Present(folder / "metadata.json")) return true;
  return Present(folder / "pyvenv.cfg") || Present(folder / "conda-meta") ||
         Present(folder / "CMakeCache.txt");
}

// Follows links, except those that lead back to a folder it is in.
void WalkProject(const fs::path& root, const fs::path& folder, std::vector<fs::path>& ancestors,
                 std::vector<fs::path>& files) {
  const fs::path real = toolchain::Resolved(folder);
  if (std::ranges::any_of(ancestors, [&](const fs::path& at) { return IsWithin(at, real); }))
    return;
  ancestors.push_back(real);
  for (const fs::path& entry : ListFolder(folder)) {
    std::error_code error;
    const fs::file_status status = fs::status(entry, error);
    if (fs::is_regular_file(status)) files.push_back(entry.lexically_relative(root));
    if (fs::is_directory(status) && !IsWorkProduct(entry)) {
      WalkProject(root, entry, ancestors, files);
    }
  }
  ancestors.pop_back();
}

void CheckPackageLayout(const Project& project) {
  const Manifest& manifest = project.manifest;
  const fs::path package = project.root / manifest.PackageDir();
  if (!Present(package / "__init__.py")) {
    throw InputError(fmt::format("{} is missing", (package / "__init__.py").string()),
                     fmt::format("the package of the kernel '{}' belongs in {}/", manifest.name,
                                 manifest.PackageDir().string()));
  }
  if (Present(package / manifest.module_name)) {
    throw InputError(fmt::format("{} has the name of the package that holds it",
                                 (package / manifest.module_name).string()),
                     "rename it: the loader keeps that name for itself");
  }
}

void SortFiles(const std::vector<fs::path>& files, Project& project) {
  const Manifest& manifest = project.manifest;
  const fs::path package = manifest.PackageDir();
  std::set<fs::path> native;
  for (const fs::path& file : files) {
    if (file == package / "_ops.py" || file == manifest.BindingDir() / "registration.h") continue;
    const bool shipped = std::ranges::any_of(manifest.package_extensions, [&](const auto& suffix) {
      return file.native().ends_with("." + suffix);
    });
    if (shipped && IsWithin(file, package)) project.package_files.push_back(file);
    if (HasNativeExtension(file)) native.insert(file);
    if (file.extension() == ".py" &&
        (IsWithin(file, manifest.BindingDir()) || IsWithin(file, "tests"))) {
      project.python_files.push_back(file);
    }
  }
  std::vector<Section> sections = manifest.kernels;
  sections.push_back(manifest.binding);
  for (const Section& section : sections) {
    for (const SourceName& source : section.sources) {
      if (Present(project.root / source.path)) native.insert(source.path);
    }
  }
  project.native_files.assign(native.begin(), native.end());
}

void HashFiles(store::Store& store, const fs::path& root, const std::vector<fs::path>& files,
               Hasher& hasher) {
  for (const fs::path& file : files) {
    hasher.Add(file.native()).Add(store.FileDigest(root / file).value_or(Digest{}));
  }
}

}  // namespace

Project OpenProject(store::Store& store, const fs::path& source) {
  const fs::path toml = ManifestPath(source);
  Project project{.root = Absolute(toml).parent_path(), .manifest = ReadManifest(toml)};
  const Manifest& manifest = project.manifest;
  if (manifest.edition <= 3) {
    log::Warn(
        fmt::format("{} is in the old edition {}: building it as '{}', version {}, licence {}",
                    toml.string(), manifest.edition, manifest.name, manifest.version,
                    manifest.license),
        "edition 5 states name, version, license and backends in [general]");
  }
  CheckPackageLayout(project);
  std::vector<fs::path> ancestors;
  std::vector<fs::path> files;
  WalkProject(project.root, project.root, ancestors, files);
  SortFiles(files, project);
  Hasher hasher;
  hasher.Add(ReadTextFile(toml));
  HashFiles(store, project.root, project.package_files, hasher);
  HashFiles(store, project.root, project.native_files, hasher);
  project.digest = hasher.Finish();
  return project;
}

void CheckRegistrations(store::Store& store, const Project& project, const fs::path& python) {
  const std::string script(Embedded("project/hub/data/check_registrations.py"));
  Hasher hasher;
  HashFiles(store, project.root, project.python_files, hasher);
  const std::string faults =
      toolchain::Remember(store, {script, python, hasher.Finish().Hex()}, [&] {
        Command command{.argv = {python, "-I", "-S", "-c", script}, .cwd = project.root};
        for (const fs::path& file : project.python_files) command.input += file.native() + '\0';
        return toolchain::ProbeResult{RunChecked(command), {python}};
      });
  if (faults.empty()) return;
  throw InputError(std::string(Trim(faults)),
                   Contains(faults, "add_op_namespace_prefix")
                       ? "import add_op_namespace_prefix from ._ops and pass it the op's name"
                       : "");
}

}  // namespace kiln::project::hub
