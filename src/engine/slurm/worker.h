#pragma once

#include "base/files.h"

namespace kiln::engine::slurm {

// Runs the order in `folder` on this node and writes the reply. Prints a line each second to show
// that it lives, and gives up if the order is withdrawn. Throws Error if it cannot read the order.
void ServeOrder(const fs::path& folder);

}  // namespace kiln::engine::slurm
