#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "package/variant.h"
#include "project/hub/manifest_values.h"
#include "toolchain/arch.h"
#include "toolchain/version.h"

namespace kiln::project::hub {

enum class Framework { kTorch, kTvmFfi, kPythonOnly };

// Inclusive. An empty end is open.
struct VersionRange {
  toolchain::Version min;
  toolchain::Version max;

  // An upper end of 2.12 admits 2.12.1.
  bool Holds(const toolchain::Version& version) const;
  std::string Text() const;  // "12.0 to 12.9", "2.10 or newer"
};

// A build.toml of any edition, in the terms of the newest. Maps by backend keep what holds for all
// of them under "".
struct Manifest {
  fs::path path;
  int edition = 6;
  std::string name;         // As the Hub spells it: "causal-conv1d".
  std::string module_name;  // Its Python package: "causal_conv1d".
  std::int64_t version = 1;
  std::string license = "unknown";
  std::string upstream;
  std::string source;
  Strings backends;
  std::map<std::string, Strings> python_depends;
  std::map<std::string, std::vector<package::KernelDependency>> kernel_depends;
  VersionRange cuda;
  bool zip_layout = false;

  Framework framework = Framework::kPythonOnly;
  bool mlx = false;  // A Python-only kernel for MLX rather than Torch.
  Section binding;
  Strings package_extensions = {"py", "pyi"};
  VersionRange torch;
  std::map<std::string, toolchain::Version> stable_abi;
  std::map<std::string, Strings> declared_archs;  // Of a Python-only kernel.
  std::vector<Section> kernels;

  fs::path BindingDir() const {
    return framework == Framework::kTvmFfi ? "tvm-ffi-ext" : "torch-ext";
  }
  fs::path PackageDir() const { return BindingDir() / module_name; }
};

// `source` is a build.toml or its folder.
fs::path ManifestPath(const fs::path& source);

// Throws InputError with the line, the cause and a suggestion.
Manifest ReadManifest(const fs::path& path);

// Whether the Hub takes this as a kernel's name.
bool IsKernelName(std::string_view name);

// The module through which a `python-depends` entry is imported; "" if it has none.
std::string ImportNameOf(const std::string& dependency);

}  // namespace kiln::project::hub
