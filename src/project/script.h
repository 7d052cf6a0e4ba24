#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "project/artifact.h"
#include "project/context.h"
#include "shim/server.h"

namespace kiln::project {

struct ScriptSetup {
  Environment env;                                 // From ScriptEnvironment, without shims.
  std::optional<engine::Confinement> confinement;  // From ScriptConfinement, with any additions.
  fs::path work;                                   // The scripts' to write in.
  fs::path source;                                 // The copy of the source in it, if there is one.
  bool keep_archs = false;  // Whether nvcc calls keep their targets in spite of --arch.
};

// Runs a project's own scripts: in the sandbox, with a private home and temporary folder, and with
// their compiler calls going through the engine.
class ScriptRunner {
 public:
  ScriptRunner(const Context& context, const toolchain::Toolchain& tools, ScriptSetup setup);

  const Environment& env() const { return server_.env(); }
  // The command gets env() unless it has an environment of its own. Both streams are in `out`.
  ProcessResult Run(Command command);

  // One of these two follows the last Run. This one gives a product with all that the compiler
  // calls tell of it.
  Product Succeed();
  // Shows the cause, from the compiler's words or else the end of `log`, and throws an Error with
  // the message. Without a hint, it looks for one in the table of advice.
  [[noreturn]] void Fail(const std::string& message, const std::string& log, std::string hint = "");

 private:
  shim::ServerOptions ShimOptions() const;

  const Context& context_;
  const toolchain::Toolchain& tools_;
  const ScriptSetup setup_;
  shim::Server server_;
};

}  // namespace kiln::project
