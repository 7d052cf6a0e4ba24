#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "nix/evaluator.h"

namespace kiln::nix {

// As builtins.toJSON sees a value: a set with `outPath` or `__toString` is that string.
nlohmann::json ToJson(Evaluator& evaluator, Value* value);
// The same, spelt byte for byte as Nix does.
std::string ToJsonText(Evaluator& evaluator, Value* value);

Value FromJson(Evaluator& evaluator, const nlohmann::json& json);

// The outermost level of a known value in Nix's syntax, forcing nothing.
std::string Summarize(const Value& value);

}  // namespace kiln::nix
