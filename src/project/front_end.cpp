#include "project/front_end.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "project/hub/hub.h"
#include "project/python/editable.h"
#include "project/python/python.h"
#include "project/recipe/recipe.h"
#include "project/single_file.h"

namespace kiln::project {
namespace {

constexpr const char* kKindsOfSource =
    "SOURCE is a folder with build.toml, pyproject.toml or setup.py, an sdist, a git URL, a "
    "requirement such as torch-cluster==1.6.3, or a .nix file";

SourceKind KindOfFolder(const fs::path& folder) {
  const auto has = [&](const char* name) {
    std::error_code error;
    return fs::exists(folder / name, error);
  };
  // Upstream's builder generates a setup.py and a pyproject.toml beside build.toml.
  if (has("build.toml")) return SourceKind::kHub;
  if (has("pyproject.toml") || has("setup.py")) return SourceKind::kPython;
  if (has("default.nix") || has("package.nix")) return SourceKind::kRecipe;
  throw InputError(fmt::format("there is nothing to build in {}", folder.string()), kKindsOfSource);
}

// Whether it can only be a file name, and so must not be looked up in a package index.
bool IsSpelledAsPath(const std::string& source) {
  if (Contains(source, "://") || source.starts_with("git@")) return false;
  if (source.empty() || std::isalnum(static_cast<unsigned char>(source[0])) == 0) return true;
  const Strings endings = {".nix", ".toml", ".py",  ".gz", ".tgz", ".zip",
                           ".xz",  ".bz2",  ".whl", ".cu", ".cpp"};
  return Contains(source, "/") ||
         std::ranges::any_of(endings, [&](const auto& end) { return source.ends_with(end); });
}

BuildPlan PlanPython(const Context& context) {
  const bool editable = context.options.env.contains(python::kEditableVariable);
  return editable ? python::PlanEditable(context) : python::PlanPackage(context);
}

}  // namespace

SourceKind KindOf(const std::string& source) {
  const fs::path path = source;
  std::error_code error;
  if (fs::is_directory(path, error)) return KindOfFolder(path);
  if (fs::exists(path, error)) {
    if (path.filename() == "build.toml") return SourceKind::kHub;
    return path.extension() == ".nix" ? SourceKind::kRecipe : SourceKind::kPython;
  }
  if (!IsSpelledAsPath(source)) return SourceKind::kPython;
  throw InputError(fmt::format("'{}' does not exist", source), kKindsOfSource);
}

FrontEnd OpenFrontEnd(const std::string& source) {
  if (IsSingleFile(source)) return {PlanSingleFile, DescribeSingleFile};
  switch (KindOf(source)) {
    case SourceKind::kHub: return {hub::PlanKernel, hub::DescribeKernel, hub::IdentifyVariant};
    case SourceKind::kPython: return {PlanPython, python::DescribePackage};
    case SourceKind::kRecipe: return {recipe::PlanRecipe, recipe::DescribeRecipe};
  }
  throw InputError("this kind of source is not supported");
}

}  // namespace kiln::project
