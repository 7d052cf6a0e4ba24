#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/toml.h"
#include "toolchain/arch.h"
#include "toolchain/version.h"

// The parts of build.toml that stand on their own. All throw InputError.
namespace kiln::project::hub {

struct SourceName {
  fs::path path;      // From the project's root, normalised.
  std::string place;  // "build.toml:12"
};

// A [kernel.NAME] table, or the binding's.
struct Section {
  std::string name;  // "kernel.relu", "torch"
  std::string place;
  std::string backend;  // Empty for the binding, which every backend compiles.
  std::vector<SourceName> sources;
  Strings depends;
  Strings includes;
  Strings cxx_flags;
  Strings gpu_flags;  // cuda-flags, hip-flags or sycl-flags.
  std::optional<toolchain::CudaArchs> cuda_archs;
  std::optional<Strings> rocm_archs;
  toolchain::Version cuda_minver;
  bool rust = false;  // Cargo builds it. Nothing but `backend` is read.
};

toolchain::Version ReadVersion(const TomlValue& value);
toolchain::Version ReadVersionOr(const TomlValue& table, std::string_view key);  // Or empty.
const std::string& ReadChoice(const TomlValue& value, const Strings& choices);
Strings ReadChoices(const TomlValue* list, const Strings& choices);  // None for nullptr.

Section ReadBindingSection(const TomlValue& table);
// In edition 1, `cuda-hipify` stands for a CUDA section and a ROCm twin.
std::vector<Section> ReadKernelSections(const TomlValue& table, int edition);

}  // namespace kiln::project::hub
