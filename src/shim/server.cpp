#include "shim/server.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "compile/command/arguments.h"
#include "shim/advice.h"
#include "shim/layout.h"
#include "shim/retarget.h"
#include "shim/roots.h"
#include "shim/run_ahead.h"
#include "shim/wire.h"

namespace kiln::shim {
namespace {

// How many calls the build may have open at once. The engine decides what runs; it needs to see
// enough of the work to start the longest first. The count stays bounded because a build system
// also applies it to programs that have no shim.
int OpenJobCount(const engine::Engine& engine) { return std::max(4 * engine.jobs(), 16); }

bool IsSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

std::string ArchList(const toolchain::CudaArchs& archs) {
  return Join(toolchain::ArchTexts(archs), ", ");
}

}  // namespace

struct Server::State {
  struct Connection {
    Fd socket;
    std::thread thread;
    std::atomic<bool> done = false;
  };

  State(engine::Engine& engine, compile::Compiler& compiler, ServerOptions given)
      : engine(engine),
        compiler(compiler),
        options(std::move(given)),
        layout(engine.store().root(), options.env),
        socket_folder(PlainTemporaryFolder()),
        listener(Listen(socket_folder / "socket")),
        ahead(2 * OpenJobCount(engine),
              [this](const compile::Request& request) { Compile(request); }) {}

  void AcceptCalls() {
    while (!finishing) {
      Fd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      connections.remove_if([](Connection& connection) {
        if (!connection.done) return false;
        connection.thread.join();
        return true;
      });
      if (!socket) {
        // Out of descriptors, most likely, until a call ends.
        if (!finishing) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      } else if (IsSameUser(socket.get())) {
        StartServing(std::move(socket));
      }
    }
  }

  void StartServing(Fd socket) {
    Connection& connection = connections.emplace_back();
    connection.socket = std::move(socket);
    try {
      connection.thread = std::thread([this, &connection] {
        Serve(connection.socket.get());
        shutdown(connection.socket.get(), SHUT_RDWR);
        connection.done = true;
      });
    } catch (const std::system_error& error) {
      log::Warn(fmt::format("cannot take a compiler call: {}", error.what()), "pass a lower -j");
      connections.pop_back();
    }
  }

  void Serve(int socket) {
    const std::optional<Strings> fields = ReceiveFields(socket, kMaxCallBytes);
    const std::optional<Call> call = fields ? DecodeCall(*fields) : std::nullopt;
    if (!call) return;
    try {
      SendFields(socket, Answer(*call));
    } catch (const std::exception& error) {
      log::Warn(fmt::format("cannot answer a compiler call: {}", error.what()));
    }
  }

  Strings Answer(const Call& call) {
    std::optional<compile::Request> request = RequestFor(call);
    if (call.ahead) {
      if (request && compile::BenefitsFromEngine(request->argv)) ahead.Add(std::move(*request));
      return {};
    }
    if (!request) {
      log::Detail(call.argv[0] + " is not one of this build's compilers; it runs by itself");
      const std::lock_guard lock(mutex);
      report.receipts.reset();
      return {};
    }
    ahead.Claim(*request);
    ForgetFailedProbe();
    compile::Outcome outcome = Compile(*request);
    Record(*request, outcome);
    return EncodeOutcome(std::move(outcome));
  }

  // The call supplies arguments, a folder and variables. The program and the confinement are ours.
  std::optional<compile::Request> RequestFor(const Call& call) {
    const std::optional<fs::path> program = layout.CompilerFor(call.argv[0]);
    if (!program) return std::nullopt;
    compile::Request request{.cwd = call.cwd, .env = layout.Unshim(call.env)};
    for (const std::string& argument : call.argv) request.argv.push_back(layout.Unshim(argument));
    request.argv[0] = *program;
    if (compile::DriverOf(*program) == compile::Driver::kNvcc)
      request.argv = WithWantedArchs(request.argv);
    request.roots = RootsOfCall(request.argv, request.cwd, options.roots);
    request.confinement = options.confinement;
    return request;
  }

  Strings WithWantedArchs(const Strings& argv) {
    Retargeted call = Retarget(argv, options.archs);
    std::string note;
    if (!call.named.empty() && call.named != call.built) {
      note = fmt::format("the build asks nvcc for {}; compiling for {} instead, following {}",
                         ArchList(call.named), ArchList(call.built), options.archs_origin);
    } else if (!options.archs.empty() && !call.built.empty() && call.built != options.archs) {
      note = fmt::format("keeping {}, which a source requires, in spite of {}",
                         ArchList(call.built), options.archs_origin);
    }
    const std::lock_guard lock(mutex);
    if (!note.empty() && notes.insert(note).second) log::Note(note);
    return std::move(call.argv);
  }

  compile::Outcome Compile(const compile::Request& request) {
    try {
      return compiler.Run(request);
    } catch (const Interrupted&) {
      return {.status = 130};
    } catch (const Error& error) {
      const std::string hint = error.hint().empty() ? "" : "hint: " + error.hint() + "\n";
      return {.status = 1, .err = fmt::format("torchkiln: {}\n{}", error.what(), hint)};
    } catch (const std::exception& error) {
      return {.status = 1, .err = fmt::format("torchkiln: {}\n", error.what())};
    }
  }

  void Record(const compile::Request& request, const compile::Outcome& outcome) {
    const std::lock_guard lock(mutex);
    if (outcome.ok() && compile::DriverOf(request.argv[0]) == compile::Driver::kNvcc) {
      const toolchain::CudaArchs archs = Retarget(request.argv, {}).built;
      if (!archs.empty()) report.targets.insert(archs);
    }
    if (!outcome.receipt) report.receipts.reset();
    if (report.receipts && outcome.receipt) report.receipts->push_back(*outcome.receipt);
    if (outcome.ok() || finishing) return;
    report.failure = outcome.out + outcome.err;
    report.advice = AdviceFor(report.failure);
    std::error_code error;
    failed_under_ninja = fs::exists(request.cwd / "build.ninja", error);
    report.failure_shown = options.show_failures && failed_under_ninja;
    if (report.failure_shown) log::Raw(report.failure);
  }

  // A script that asks for another compile after a failed one was only trying something out.
  void ForgetFailedProbe() {
    const std::lock_guard lock(mutex);
    if (failed_under_ninja) return;
    report.failure.clear();
    report.advice.clear();
  }

  void Stop() {
    if (finishing.exchange(true)) return;
    unlink((socket_folder / "socket").c_str());
    shutdown(listener.get(), SHUT_RDWR);
    acceptor.join();
    engine.SetCancelled(true);
    for (Connection& connection : connections) shutdown(connection.socket.get(), SHUT_RDWR);
    for (Connection& connection : connections) connection.thread.join();
    connections.clear();
    ahead.Stop();
    engine.SetCancelled(false);
  }

  engine::Engine& engine;
  compile::Compiler& compiler;
  const ServerOptions options;
  const Layout layout;
  const fs::path program = fs::read_symlink("/proc/self/exe");
  const TempDir socket_folder;
  const Fd listener;
  Environment env;
  RunAhead ahead;
  std::atomic<bool> finishing = false;
  std::list<Connection> connections;  // The acceptor's, until it has ended.
  std::thread acceptor;

  std::mutex mutex;  // Guards the rest.
  Report report;
  bool failed_under_ninja = false;
  std::set<std::string> notes;
};

Server::Server(engine::Engine& engine, compile::Compiler& compiler, ServerOptions options)
    : state_(std::make_unique<State>(engine, compiler, std::move(options))) {
  Environment& env = state_->env = state_->layout.env();
  env[kProgramVariable] = state_->program;
  env[kSocketVariable] = state_->socket_folder / "socket";
  for (const char* name : {"MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "TORCHKILN_SHIM_JOBS"}) {
    env[name] = std::to_string(OpenJobCount(engine));
  }
  state_->acceptor = std::thread([this] { state_->AcceptCalls(); });
}

Server::~Server() { state_->Stop(); }

const Environment& Server::env() const { return state_->env; }

Command Server::Prepare(Command command) const {
  if (!command.env) command.env = state_->env;
  if (!state_->options.confinement) return command;
  engine::Confinement confinement = *state_->options.confinement;
  // Connecting to a socket needs no write access to its folder.
  confinement.readable.insert(confinement.readable.end(), {state_->layout.folder(), state_->program,
                                                           state_->socket_folder.path()});
  return engine::Confine(std::move(command), confinement);
}

Report Server::Finish() {
  state_->Stop();
  return state_->report;
}

}  // namespace kiln::shim
