#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace kiln::store {

// A list of byte strings as one: each is its length in decimal, ":" and its bytes.
std::string PackFields(const Strings& fields);
// nullopt unless `bytes` is exactly such a list.
std::optional<Strings> UnpackFields(std::string_view bytes);

}  // namespace kiln::store
