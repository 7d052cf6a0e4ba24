#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "project/options.h"
#include "store/store.h"
#include "toolchain/toolchain.h"

namespace kiln::project {

// How a wheel was asked for, so that it can be built again: "source" in its torchkiln.json. It
// holds no credentials, and, as a wheel's bytes do not depend on that, not where a local source is.
struct SourceRecord {
  std::string kind;  // "index", "url", "git" or "local"
  std::string url;   // Of those two kinds, as a SOURCE. One of git names the commit.
  Environment env;
  Strings config_settings;
  Strings patches;  // Their texts.
  Strings exclude;
  std::string backend;  // These two only if they were asked for.
  Strings archs;

  // `origin` is a SOURCE.
  static SourceRecord Of(const std::string& origin, const BuildOptions& options,
                         const toolchain::Toolchain& tools, Strings patches);
  static std::optional<SourceRecord> OfInstalled(const fs::path& dist_info);
  nlohmann::json ToJson() const;
};

// The store knows where the local source of a wheel is, by the native files in its RECORD.
void RememberLocalSource(store::Store& store, const fs::path& wheel, const std::string& source);
std::string RecallLocalSource(store::Store& store, const fs::path& dist_info);  // Or "".

}  // namespace kiln::project
