#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "compile/cache/script_observer.h"
#include "project/artifact.h"
#include "project/context.h"
#include "shim/server.h"
#include "source/tree.h"

namespace kiln::project {

struct ScriptSetup {
  Environment env;                                 // From ScriptEnvironment, without shims.
  std::optional<engine::Confinement> confinement;  // From ScriptConfinement, with any additions.
  fs::path program;                                // What is run, and where.
  fs::path cwd;
  fs::path work;      // The scripts' to write in.
  fs::path outputs;   // Theirs too, if it is set.
  fs::path source;    // The copy of the source in it, if there is one.
  fs::path original;  // What messages call `source`. Empty: they give paths from its top.
  // Folders to show whose content follows from the key, so that reading them is no evidence.
  std::vector<fs::path> fixed;
  std::vector<source::SourceTree::Link> linked_data;  // In `source`.
  bool keep_archs = false;  // Whether nvcc calls keep their targets in spite of --arch.
};

// A script failed because it could not import something.
class MissingModule : public Error {
 public:
  using Error::Error;
};

// Runs a project's own scripts: in the sandbox, with a private home and temporary folder, and with
// their compiler calls going through the engine. What they read outside their own folders is
// watched.
class ScriptRunner {
 public:
  ScriptRunner(const Context& context, const toolchain::Toolchain& tools, ScriptSetup setup);

  const Environment& env() const { return server_.env(); }
  // The command gets env() unless it has an environment of its own. Both streams are in `out`, and
  // are shown under -v unless it has an `on_output`.
  ProcessResult Run(Command command);

  // One of these two follows the last Run. This one gives a product with all that the compiler
  // calls and the observer tell of it.
  Product Succeed();
  // Shows the cause, from the compiler's words or else the end of `log`, and throws an Error with
  // the message. Without a hint, it looks for one in the table of advice.
  [[noreturn]] void Fail(const std::string& message, const std::string& log, std::string hint = "");

 private:
  shim::ServerOptions PrepareShims();
  void Show(std::string_view output) const;  // With the user's files in place of their copies.
  std::string AdviceOn(const std::string& output, bool from_compiler) const;

  const Context& context_;
  const toolchain::Toolchain& tools_;
  const ScriptSetup setup_;
  std::optional<compile::ScriptObserver> observer_;
  shim::Server server_;
};

}  // namespace kiln::project
