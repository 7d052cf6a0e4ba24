#include "package/variant.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"

namespace kiln::package {
namespace {

bool IsOutsideDigest(const fs::path& file) {
  return file == "metadata.json" || file == "metadata.json.sigstore" ||
         file.extension() == ".pyc" || Contains("/" + file.string(), "/__pycache__/");
}

// NFS and some others cannot exchange two names. There the old folder is away for a moment.
bool SwapInTwoSteps(const fs::path& fresh, const fs::path& place, const fs::path& aside) {
  if (rename(place.c_str(), aside.c_str()) != 0) return false;
  if (rename(fresh.c_str(), place.c_str()) == 0) return true;
  const int cause = errno;
  std::error_code ignored;
  fs::rename(aside, place, ignored);
  errno = cause;
  return false;
}

}  // namespace

bool IsVariantName(std::string_view name) {
  return (name.starts_with("torch") && name != "torch-ext" && Contains(name, "-")) ||
         (name.starts_with("tvm-ffi") && name != "tvm-ffi-ext") || name == "mlx-metal";
}

nlohmann::json VariantDigest(const fs::path& folder) {
  nlohmann::json files = nlohmann::json::object();
  for (const fs::path& file : ListFiles(folder)) {
    if (!IsOutsideDigest(file)) files[file.string()] = HashFile(folder / file).Base64();
  }
  return {{"algorithm", "sha256"}, {"files", files}};
}

void WriteVariantMetadata(const fs::path& folder, const VariantMetadata& metadata,
                          const nlohmann::json& provenance) {
  nlohmann::json json = {{"name", metadata.name},
                         {"id", metadata.id},
                         {"version", metadata.version},
                         {"license", metadata.license},
                         {"python-depends", metadata.python_depends},
                         {"kernel-depends", nlohmann::json::array()},
                         {"backend", {{"type", metadata.backend}}},
                         {"digest", VariantDigest(folder)},
                         {"torchkiln", provenance}};
  if (!metadata.archs.empty()) json["backend"]["archs"] = metadata.archs;
  if (metadata.zip_layout) json.update({{"build-layout", "zip"}, {"kernels-minver", "0.19.0"}});
  if (!metadata.upstream.empty()) json["upstream"] = metadata.upstream;
  if (!metadata.source.empty()) json["source"] = metadata.source;
  for (const KernelDependency& dependency : metadata.kernel_depends) {
    nlohmann::json& entry = json["kernel-depends"].emplace_back();
    entry["repo-id"] = dependency.repo_id;
    if (dependency.version) {
      entry["version"] = *dependency.version;
    } else {
      entry["revision"] = dependency.revision;
    }
  }
  WriteFile(folder / "metadata.json",
            json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void RequireWritableFolder(const fs::path& folder) {
  std::error_code error;
  fs::path nearest = Absolute(folder);
  while (!fs::exists(nearest, error) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  const bool is_folder = fs::is_directory(nearest, error);
  if (is_folder && access(nearest.c_str(), W_OK) == 0) return;
  throw InputError(fmt::format("cannot write to {}: {} is {}", folder.string(), nearest.string(),
                               is_folder ? "read-only" : "not a folder"),
                   "choose another folder with -o");
}

fs::path PublishVariant(const fs::path& staged, const fs::path& parent) {
  fs::path place = parent / staged.filename();
  const TempDir partial(parent, ".partial-");
  const fs::path fresh = partial / "new";
  std::error_code error;
  fs::copy(staged, fresh, fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
  errno = error.value();
  const bool placed =
      !error && (rename(fresh.c_str(), place.c_str()) == 0 ||
                 (errno != ENOTDIR && (renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, place.c_str(),
                                                 RENAME_EXCHANGE) == 0 ||
                                       SwapInTwoSteps(fresh, place, partial / "old"))));
  if (!placed) ThrowSystemError("cannot write " + place.string());
  return place;
}

}  // namespace kiln::package
