#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/cache/reads.h"

// A manifest lets a command that has run before be answered without starting any program. It is
// a record under the command's key, which lists the results of earlier runs, each with all that
// the run read or looked for in vain.
//
// Table "manifest-1": a JSON array, newest first, of objects with "reads", "output" and
// "diagnostics" (hex digests of blobs; for "reads" see reads.h), "steps", "seconds" and "fallback".
namespace kiln::compile {

// What a command gave, in terms that hold in any checkout.
struct Result {
  int status = 0;
  std::string output;       // The object or the library.
  std::string diagnostics;  // With mapped paths.
  std::vector<Read> reads;
  int steps = 0;
  double seconds = 0;  // That the steps took when they ran.
  bool fallback = false;
  std::optional<Digest> reads_blob;  // Once it is in a manifest.
};

struct ManifestLookup {
  std::optional<Result> hit;
  std::string why_missed;
};

ManifestLookup FindInManifest(store::Store& store, const Digest& key, const FileView& files,
                              const PathMap& map);
void AddToManifest(store::Store& store, const Digest& key, Result& result);

}  // namespace kiln::compile
