#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "engine/sandbox.h"
#include "package/wheel.h"
#include "project/source_record.h"
#include "toolchain/toolchain.h"

// What a front end hands to the pipeline: a plan, which is a list of artifacts, each with its parts
// of the key and a function that produces it.
namespace kiln::project {

// All that the later passes need to know of a product. It is remembered with it.
struct ProductFacts {
  Strings archs;  // Those that every kernel was compiled for.
  bool expects_gpu_code = false;
  Strings build_folders;  // An output that still names one of these draws a warning.
  Strings warnings;       // Said already, and said again when the product is reused.

  // Of an artifact that is built in place. The paths are absolute.
  std::string packages;     // A folder laid out like site-packages, to audit; or "".
  Strings package_imports;  // What to import from there.
  Strings import_path;      // What any import needs on PYTHONPATH.
  Strings import_readable;  // And in sight.
  Strings listed;           // The outputs to tell the user of, besides a wheel.
};

// What a product rests on besides its key.
struct Evidence {
  Strings receipts;  // Of its compiler calls and its scripts: see Compiler::StillHolds.
  std::string gap;   // Why this is not all, so that the product is never reused; or "".
};

inline constexpr const char* kSourceChanged = "its source changed while it was being copied";

struct Product {
  std::optional<package::Wheel> wheel;  // As its scripts left it.
  Strings wheel_archs;                  // Those that any kernel in it was compiled for.
  bool uses_torch = true;               // Whether the wheel is to record the toolchain.
  fs::path variant;                     // A Hub variant, in the scratch folder.
  ProductFacts facts;
  Evidence evidence;
};

// One thing to make: a Hub variant, a wheel, or the outputs of a derivation.
struct Artifact {
  std::string name;
  std::vector<std::size_t> needs;  // Earlier artifacts of the plan.
  bool is_requested = true;        // Rather than needed by one that is.

  toolchain::Toolchain tools;  // Only `python`, if nothing is compiled.
  // Of its scripts, and of the import check.
  Environment env;
  std::optional<engine::Confinement> confinement;
  std::optional<Strings> imports;  // See audit::OutputCheck.

  fs::path layer;  // Packages that the import check sees as if they were installed.

  // Of a wheel that `rebuild` can make again.
  std::optional<SourceRecord> source_record;
  std::string local_source;

  // Set for outputs that have their own paths baked in, and so are built where they will stay.
  fs::path folder;
  fs::path folder_locks;

  // Adds all that `produce` is given besides the fields above. Null: never reused as a whole.
  std::function<void(Hasher&)> key_parts;
  // `scratch` is an empty folder, which lasts until the product is published.
  std::function<Product(const fs::path& scratch)> produce;
};

using BuildPlan = std::vector<Artifact>;

}  // namespace kiln::project
