#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/text.h"

// A Hub variant: a folder with a Python package's files and a metadata.json.
namespace kiln::package {

struct KernelDependency {
  std::string repo_id;
  std::optional<std::int64_t> version;
  std::string revision;  // If it has no version.
};

struct VariantMetadata {
  std::string name;
  std::string id;
  std::int64_t version = 1;
  std::string license;
  std::string upstream;
  std::string source;
  Strings python_depends;
  std::vector<KernelDependency> kernel_depends;
  std::string backend;
  Strings archs;
  bool zip_layout = false;  // The package's files are in <id>.zip.
};

// Whether the name starts as a variant's does: "torch211-", "torch-2.11-", "tvm-ffi01-".
bool IsVariantName(std::string_view name);

// Writes metadata.json, with the digest of the files now in `folder`, and with `provenance` under
// "torchkiln", a key that loaders ignore.
void WriteVariantMetadata(const fs::path& folder, const VariantMetadata& metadata,
                          const nlohmann::json& provenance);
// The "digest" object of metadata.json for the files now in `folder`.
nlohmann::json VariantDigest(const fs::path& folder);

// Throws InputError unless `folder` can be written or created. Creates nothing.
void RequireWritableFolder(const fs::path& folder);
// Copies the folder `staged` into `parent` and returns its path there. One of the same name is
// replaced in one step, and stays as it was if anything fails.
fs::path PublishVariant(const fs::path& staged, const fs::path& parent);

}  // namespace kiln::package
