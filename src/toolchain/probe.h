#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "store/store.h"

namespace kiln::toolchain {

struct ProbeResult {
  std::string answer;
  std::vector<fs::path> watched;  // The files and folders it depends on, missing ones included.
  bool lasting = true;            // False: do not remember it.
};

// The answer that `probe` gave under `key`, if nothing it watches has changed since; else a new
// one.
std::string Remember(store::Store& store, const Strings& key,
                     const std::function<ProbeResult()>& probe);

// Like fs::exists and fs::weakly_canonical, but a folder that may not be read is no error.
bool Present(const fs::path& path);
fs::path Resolved(const fs::path& path);

// Every program of that name on PATH, without the links through which a compiler cache or
// torchkiln itself poses as one.
std::vector<fs::path> RealProgramsOnPath(const std::string& name, const Environment& env);

}  // namespace kiln::toolchain
