#pragma once

#include "package/wheel.h"
#include "project/artifact.h"
#include "project/context.h"

namespace kiln::project {

// Narrows tags that promise more than the native files in the wheel can keep, as when a script
// copies a library into a "pure" wheel, and gives it the tag of --portable.
//
// Adds torchkiln.json to the .dist-info folder, since no wheel tag can say which Torch it needs:
//
//   {"format": 1, "backend": "cuda", "torch": "2.11.0+cu130", "cxx11_abi": true, "cuda": "13.0.88",
//    "gpu_archs": ["9.0"], "python": "3.11.7", "compiler": "g++ 12.2.0", "torchkiln": "0.1.0"}
//
// "torch", "cxx11_abi", "cuda", "rocm" and "source" (see SourceRecord) are there only where they
// apply. Last come --label and the bill of materials.
void FinishWheel(const Context& context, const Artifact& artifact, Product& product);

}  // namespace kiln::project
