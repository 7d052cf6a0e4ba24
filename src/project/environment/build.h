#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "project/context.h"
#include "source/choose.h"

// Many Python packages at once, with all that they need: docs/environments.md.
namespace kiln::project::environment {

struct RequestedSource {
  source::WantedSource wanted;
  std::function<void(BuildOptions&)> adjust;  // For options of its own; may be null.
  std::string origin;                         // Of a wheel that was just built: its SOURCE.
  bool editable = false;                      // Likewise.
};

struct EnvironmentRequest {
  std::vector<RequestedSource> sources;
  Strings files;
  std::map<std::string, std::string> texts;  // Of those that are pipes.
  bool install = false;
  bool no_dependencies = false;
  bool keeps_ready_wheels = true;  // In the output folder.
};

struct PackageOutcome {
  enum Status { kBuilt, kReady, kPresent, kFailed };

  std::string name;
  std::string version;
  Status status = kFailed;
  std::string reason;  // Why it failed, or was not installed.
  fs::path wheel;      // In the output folder, if it is there.
  bool installed = false;
};

// Takes ready wheels where they fit and builds the rest, each after those that its build needs. A
// package that fails is reported and costs no other its wheel. To install, it takes all that was
// asked for and lacks nothing, in one step.
std::vector<PackageOutcome> BuildEnvironment(const Context& context,
                                             const EnvironmentRequest& request);

// The target's Python, and the GPUs that --arch names or else those here.
audit::AuditOptions AuditOptionsFor(const Context& context);

}  // namespace kiln::project::environment
