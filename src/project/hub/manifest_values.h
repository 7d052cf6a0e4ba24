#pragma once

#include "base/toml.h"
#include "project/hub/manifest.h"

// The parts of build.toml that stand on their own. All throw InputError.
namespace kiln::project::hub {

toolchain::Version ReadVersion(const TomlValue& value);
toolchain::Version ReadVersionOr(const TomlValue& table, std::string_view key);  // Or empty.
const std::string& ReadChoice(const TomlValue& value, const Strings& choices);
Strings ReadChoices(const TomlValue* list, const Strings& choices);  // None for nullptr.

Section ReadBindingSection(const TomlValue& table);
// In edition 1, `cuda-hipify` stands for a CUDA section and a ROCm twin.
std::vector<Section> ReadKernelSections(const TomlValue& table, int edition);

}  // namespace kiln::project::hub
