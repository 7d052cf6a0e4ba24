#pragma once

#include <cstddef>

#include "base/files.h"
#include "base/text.h"

// A package index that any file server can serve: PEP 503 pages, with the metadata files of
// PEP 658, which let an installer choose among wheels without downloading them.
//
//   DIR/demo-1.0+cu130torch2.11-....whl             DIR/simple/index.html
//   DIR/demo-1.0+cu130torch2.11-....whl.metadata    DIR/simple/demo/index.html
//                                                   DIR/simple/cu130torch2.11/index.html
//                                                   DIR/simple/cu130torch2.11/demo/index.html
//
// No requirement can say "built for CUDA 13.0", so each label also has an index of its own, with
// its wheels and those that have none. Its name has a dot, which a project's never has.
namespace kiln::package {

struct IndexSummary {
  fs::path folder;  // DIR/simple
  std::size_t wheels = 0;
  Strings projects;
  Strings labels;
};

// Indexes the wheels in and under `folder`. The pages are replaced in one step, and depend on the
// wheels alone. Throws InputError, with nothing changed, for a wheel that cannot be listed.
IndexSummary WriteSimpleIndex(const fs::path& folder);

}  // namespace kiln::package
