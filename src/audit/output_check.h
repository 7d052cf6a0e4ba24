#pragma once

#include <optional>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "engine/engine.h"
#include "engine/sandbox.h"
#include "toolchain/toolchain.h"

namespace kiln::audit {

// One output of a build, and where it has to work.
struct OutputCheck {
  // A wheel, a Hub variant folder (it has a metadata.json), or a folder laid out like
  // site-packages. It may lie in a scratch folder: where it is does not matter to the cache.
  fs::path output;
  toolchain::Python python;
  toolchain::Backend backend = toolchain::Backend::kCpu;
  // The GPUs on which every kernel must launch, as Toolchain::Archs() spells them. For a project
  // that narrows its targets, give what it was really built for. Empty: not checked.
  Strings archs;
  // Whether an output with no GPU code at all is an error.
  bool require_gpu_code = false;
  // Where it was built. An output that still names one of these draws a warning.
  std::vector<fs::path> build_folders;

  // What to import, after Torch if the output needs it. Absent: a variant itself, or else every
  // native module, loaded without its package, whose Python dependencies may not be installed yet.
  std::optional<Strings> imports;
  Environment env;  // Of the import; its LD_LIBRARY_PATH and PYTHONPATH count in the audit too.
  // The import runs under it, with the output and a scratch folder added.
  std::optional<engine::Confinement> confinement;
  engine::Engine* report_to = nullptr;  // Is told the findings, for --report.
};

}  // namespace kiln::audit
