#pragma once

#include <optional>
#include <string>

#include "project/front_end.h"

namespace kiln::project::python {

// A finished wheel, with what is needed to check it and to trust it again.
struct BuiltWheel {
  fs::path file;
  Strings archs;  // Those that every kernel was compiled for.
  bool expects_gpu_code = false;
  std::optional<Strings> receipts;  // Absent if it rests on something unknown.
};

// Does nothing for a wheel without receipts.
void RememberWheel(store::Store& store, const Digest& key, const BuiltWheel& wheel);
// Writes the wheel that was built under `key` into `folder`, if every file that its compiles and
// links read is still as it was, and counts their steps as cached.
std::optional<BuiltWheel> RecallWheel(const Context& context, const Digest& key,
                                      const fs::path& folder);

}  // namespace kiln::project::python
