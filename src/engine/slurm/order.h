#pragma once

#include <optional>

#include "base/files.h"
#include "engine/executor.h"
#include "engine/step.h"

// A closed step travels to a worker as the file "order" in a folder of the store, and comes back as
// "reply" beside it. Both are sealed and compressed as records are, as of the tables "order-1" and
// "reply-1" with the program's version as the key. Their content is nested lists of fields.
namespace kiln::engine::slurm {

void WriteOrder(const fs::path& folder, const Step& step);
bool OrderStands(const fs::path& folder);
void WriteReply(const fs::path& folder, const Attempt& attempt);

// nullopt if it is missing or damaged, or another version of the program wrote it.
std::optional<Step> ReadOrder(const fs::path& folder);
std::optional<Attempt> ReadReply(const fs::path& folder);

}  // namespace kiln::engine::slurm
