#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/step.h"
#include "store/store.h"

namespace kiln::engine {

// All that a closed step's result depends on, each part under the words that -v uses for it. The
// key and the account of a miss both come from this, so they cannot drift apart.
using KeyParts = std::map<std::string, std::string>;

KeyParts PartsOf(const Step& step);
Digest KeyOf(const KeyParts& parts);
// `before` is empty if the step has never run.
std::string ExplainMiss(const KeyParts& before, const KeyParts& now);

// A record of the table "step-1" holds the fields stdout, stderr and milliseconds, then for each
// output its name and the hexadecimal digest of its blob.
void SaveResult(store::Store& store, const Digest& key, const StepResult& result);
std::optional<StepResult> LoadResult(store::Store& store, const Digest& key);

}  // namespace kiln::engine
