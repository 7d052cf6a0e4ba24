#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compile/compiler.h"
#include "shim/retarget.h"
#include "toolchain/arch.h"

// Builds that keep their own build system reach the engine through shims: stand-ins for the
// compilers that send each call over a private Unix socket to a Server in the torchkiln process
// that started the build. docs/run.md describes it from the outside.
//
//   shim::Server server(engine, compiler, {.env = env, .roots = {{"source", copy}}});
//   RunProcess(server.Prepare({.argv = {"make"}, .cwd = copy}));
//   const shim::Report report = server.Finish();
namespace kiln::shim {

struct ServerOptions {
  // The build's environment without shims. The compilers on its PATH, in CC, CXX and CUDAHOSTCXX,
  // and under CUDA_HOME and ROCM_PATH get one; no other program is ever started for a request.
  Environment env;
  // Folders of the build that are not named here are recognised call by call: see roots.h.
  std::vector<compile::Root> roots;
  // That of the build's scripts, and so of every step they ask for.
  std::optional<engine::Confinement> confinement;
  // If not empty, these replace the targets that an nvcc call names: see retarget.h.
  toolchain::CudaArchs archs;
  std::string archs_origin;  // "--arch"
  RetargetMode retarget = RetargetMode::kAuto;
  // Where to look for what a failed call lacks: see workarounds.h.
  std::vector<fs::path> cuda_prefixes;
  // A project that is built in place, and whose compile_commands.json is to list the calls.
  fs::path described_project;
  // For a caller that holds the build's output back: is given at once the errors of calls that
  // ninja made, since that ends only when all the others that it has started are done.
  std::function<void(std::string_view)> show_failure;
};

struct Report {
  std::set<toolchain::CudaArchs> targets;  // Each list that some nvcc call was built for.
  // For Compiler::StillHolds. Absent if a call that was split into steps gave none. One that ran as
  // it is had the build's own variables, so that an observer of the build has seen it.
  std::optional<Strings> receipts = Strings();
  // What the compiler printed for the last call that failed, unless the build went on after it.
  std::string failure;
  bool failure_shown = false;
  std::string advice;  // The known cure for it, if there is one.
};

class Server {
 public:
  Server(engine::Engine& engine, compile::Compiler& compiler, ServerOptions options);
  ~Server();

  // The options' environment with the shims in place and the build system's job count opened up.
  const Environment& env() const;
  // `command` under the options' confinement, with the shims and the socket in view. It gets
  // env() unless it has an environment of its own.
  Command Prepare(Command command) const;

  // Cancels what is still compiling for this build, which is of no use once the build's command has
  // ended.
  Report Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::shim
