#include "shim/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <regex>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "compile/command/arguments.h"
#include "compile/command/clangd.h"
#include "compile/command/invocation.h"
#include "shim/layout.h"
#include "shim/listener.h"
#include "shim/retarget.h"
#include "shim/roots.h"
#include "shim/wire.h"
#include "shim/workarounds.h"
#include "toolchain/advice.h"

namespace kiln::shim {
namespace {

// CMake projects ask for colour always, and count on Ninja to take it out of a log.
std::string WithoutColor(const std::string& diagnostics) {
  static const std::regex sequence("\x1b\\[[0-9;]{0,40}[mK]");
  return diagnostics.find('\x1b') == std::string::npos
             ? diagnostics
             : std::regex_replace(diagnostics, sequence, "");
}

// How many calls the build may have open at once. The engine decides what runs; it needs to see
// enough of the work to start the longest first. The count stays bounded because a build system
// also applies it to programs that have no shim.
int OpenJobCount(const engine::Engine& engine) { return std::max(4 * engine.jobs(), 16); }

// Also for what the engine threw: the build system is told as if the compiler had failed.
compile::Outcome OutcomeOrError(const engine::Task<compile::Outcome>& ended) {
  try {
    return *ended;
  } catch (const Interrupted&) {
    return {.status = 130};
  } catch (const Error& error) {
    const std::string hint = error.hint().empty() ? "" : "hint: " + error.hint() + "\n";
    return {.status = 1, .err = fmt::format("torchkiln: {}\n{}", error.what(), hint)};
  } catch (const std::exception& error) {
    return {.status = 1, .err = fmt::format("torchkiln: {}\n", error.what())};
  }
}

std::string ArchList(const toolchain::CudaArchs& archs) {
  return Join(toolchain::ArchTexts(archs), ", ");
}

}  // namespace

struct Server::State {
  State(engine::Engine& engine, compile::Compiler& compiler, ServerOptions given)
      : engine(engine),
        compiler(compiler),
        options(std::move(given)),
        layout(engine.store().root(), options.env),
        socket_folder(PlainTemporaryFolder()),
        listener(socket_folder / "socket",
                 {[this](Listener::CallId id, const Strings& fields) { Begin(id, fields); },
                  [this](Listener::CallId id) { Cancel(id); }}) {}

  // Each call is a cancel group of its own, which ends when its caller does.
  void Begin(Listener::CallId id, const Strings& fields) {
    std::optional<Call> call = DecodeCall(fields);
    const bool ahead = call && call->ahead;
    if (!call || ahead) listener.Reply(id, {});
    if (!call) return;
    const engine::Task<Strings> reply = engine::Then({}, [this, call = std::move(call)]() mutable {
      return Answer(*std::exchange(call, std::nullopt));
    });
    const auto on_end = [this, id, ahead, reply] {
      if (!ahead)
        listener.Reply(id,
                       reply.has_value()
                           ? *reply
                           : EncodeOutcome(OutcomeOrError(engine::Task<compile::Outcome>(reply))));
      const std::lock_guard lock(calls_mutex);
      calls.erase(id);
      call_ended.notify_all();
    };
    const std::lock_guard lock(calls_mutex);
    calls[id] = {engine.Start(reply, on_end, ahead), ahead};
  }

  void Cancel(Listener::CallId id) {
    const std::lock_guard lock(calls_mutex);
    const auto call = calls.find(id);
    if (call != calls.end() && !call->second.ahead) engine.Cancel(*call->second.group);
  }

  // A call made ahead only fills the cache. A wrong guess costs time and nothing else: the real
  // call looks its result up like any other, after waiting for a guess with its key.
  engine::Task<Strings> Answer(const Call& call) {
    std::optional<compile::Request> known = RequestFor(call);
    if (!known && !call.ahead) {
      log::Detail(call.argv[0] + " is not one of this build's compilers; it runs by itself");
    }
    if (!known || (call.ahead && !compile::BenefitsFromEngine(known->argv)))
      return engine::Ready(Strings());
    if (!call.ahead) ForgetFailedProbe();
    if (!call.ahead && !options.described_project.empty()) {
      const std::lock_guard lock(mutex);
      requests.push_back(*known);
    }
    if (compile::DriverOf(known->argv[0]) != compile::Driver::kNvcc) return Try(std::move(*known));
    const Retargeted retargeted = WithWantedArchs(known->argv);
    Strings original = std::exchange(known->argv, retargeted.argv);
    const bool lowered = !retargeted.named.empty() &&
                         retargeted.built.front().number < retargeted.named.front().number;
    return Try(std::move(*known), lowered ? std::move(original) : Strings());
  }

  // A failure is tried again if there is a way around it. `own_archs` is the call as it came, if it
  // is now for an older GPU than any that it named.
  engine::Task<Strings> Try(compile::Request given, Strings own_archs = {}) {
    const auto request = std::make_shared<const compile::Request>(std::move(given));
    const engine::Task<compile::Outcome> compiled = compiler.Plan(request);
    return engine::When(
        {compiled}, {engine::Condition::kAny}, {},
        [this, request, compiled, own_archs = std::move(own_archs)] {
          if (request->ahead) return engine::Ready(Strings());
          compile::Outcome outcome = OutcomeOrError(compiled);
          if (!outcome.ok() && compiled.has_value() && !finishing) {
            if (std::optional<Workaround> way =
                    FindWorkaround(*request, outcome.out + outcome.err,
                                   {options.cuda_prefixes, layout.folder()})) {
              NoteOnce(way->note);
              return Try(std::move(way->request), own_archs);
            }
            if (!own_archs.empty()) {
              NoteOnce(fmt::format("a source fails for {}; trying the build's own {}",
                                   ArchList(Retarget(request->argv, {}).built),
                                   ArchList(Retarget(own_archs, {}).built)));
              compile::Request original = *request;
              original.argv = own_archs;
              return Try(std::move(original));
            }
          }
          Record(*request, outcome);
          return engine::Ready(EncodeOutcome(std::move(outcome)));
        });
  }

  // The call supplies arguments, a folder and variables. The program and the confinement are ours.
  std::optional<compile::Request> RequestFor(const Call& call) {
    const std::optional<fs::path> program = layout.CompilerFor(call.argv[0]);
    if (!program) return std::nullopt;
    compile::Request request{.cwd = call.cwd, .env = layout.Unshim(call.env)};
    request.argv = layout.Unshim(call.argv);
    request.argv[0] = *program;
    request.roots = RootsOfCall(request.argv, request.cwd, options.roots);
    request.confinement = options.confinement;
    request.ahead = call.ahead;
    return request;
  }

  Retargeted WithWantedArchs(const Strings& argv) {
    Retargeted call = Retarget(argv, options.archs, options.retarget);
    if (options.archs.empty() || options.retarget == RetargetMode::kOff) return call;
    if (!call.named.empty() && call.named != call.built) {
      NoteOnce(fmt::format("the build asks nvcc for {}; compiling for {} instead, following {}",
                           ArchList(call.named), ArchList(call.built), options.archs_origin));
    } else if (!call.built.empty() && call.built != options.archs) {
      const bool plain = std::ranges::none_of(call.built, &toolchain::CudaArch::suffix);
      NoteOnce(fmt::format("keeping {}, which {}, in spite of {}{}", ArchList(call.built),
                           plain ? "the build chose for a source" : "a source requires",
                           options.archs_origin, plain ? "; --retarget=all overrules it" : ""));
    }
    return call;
  }

  void NoteOnce(const std::string& note) {
    const std::lock_guard lock(mutex);
    if (notes.insert(note).second) log::Note(note);
  }

  void Record(const compile::Request& request, const compile::Outcome& outcome) {
    const std::lock_guard lock(mutex);
    if (outcome.ok() && compile::DriverOf(request.argv[0]) == compile::Driver::kNvcc) {
      const toolchain::CudaArchs archs = Retarget(request.argv, {}).built;
      if (!archs.empty()) report.targets.insert(archs);
    }
    if (!outcome.receipt && !outcome.products.empty()) report.receipts.reset();
    if (report.receipts && outcome.receipt) report.receipts->push_back(*outcome.receipt);
    // Warnings, and reports such as that of -Xptxas=-v, would be held back with the build's output.
    if (outcome.ok() && options.show_failure && notes.insert(outcome.err).second) {
      options.show_failure(log::UsesColor() ? outcome.err : WithoutColor(outcome.err));
    }
    if (outcome.ok() || finishing) return;
    report.failure = WithoutColor(outcome.out + outcome.err);
    report.advice = toolchain::AdviceFor(report.failure);
    std::error_code error;
    failed_under_ninja = fs::exists(request.cwd / "build.ninja", error);
    report.failure_shown = options.show_failure && failed_under_ninja;
    if (report.failure_shown) options.show_failure(report.failure);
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
    listener.Stop();
    std::unique_lock lock(calls_mutex);
    for (const auto& [id, call] : calls) engine.Cancel(*call.group);
    call_ended.wait(lock, [this] { return calls.empty(); });
  }

  struct OpenCall {
    std::shared_ptr<engine::Group> group;
    bool ahead = false;
  };

  engine::Engine& engine;
  compile::Compiler& compiler;
  const ServerOptions options;
  const Layout layout;
  const fs::path program = fs::read_symlink("/proc/self/exe");
  const TempDir socket_folder;
  Environment env;
  std::atomic<bool> finishing = false;

  std::mutex calls_mutex;
  std::condition_variable call_ended;
  std::map<Listener::CallId, OpenCall> calls;

  std::mutex mutex;  // Guards these three.
  Report report;
  std::vector<compile::Request> requests;  // For `described_project`.
  bool failed_under_ninja = false;
  std::set<std::string> notes;

  Listener listener;  // Last, so that it starts after the rest.
};

Server::Server(engine::Engine& engine, compile::Compiler& compiler, ServerOptions options)
    : state_(std::make_unique<State>(engine, compiler, std::move(options))) {
  Environment& env = state_->env = state_->layout.env();
  env[kProgramVariable] = state_->program;
  env[kSocketVariable] = state_->socket_folder / "socket";
  for (const char* name : {"MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "TORCHKILN_SHIM_JOBS"}) {
    env[name] = std::to_string(OpenJobCount(engine));
  }
}

Server::~Server() { state_->Stop(); }

const Environment& Server::env() const { return state_->env; }

Command Server::Prepare(Command command) const {
  if (!command.env) command.env = state_->env;
  if (!state_->options.confinement) return command;
  engine::Confinement confinement = *state_->options.confinement;
  // Connecting to a socket needs no write access to its folder.
  confinement.readable.insert(confinement.readable.end(), {state_->layout.folder(), state_->program,
                                                           state_->socket_folder / "socket"});
  return engine::Confine(std::move(command), confinement);
}

Report Server::Finish() {
  state_->Stop();
  if (!state_->requests.empty())
    compile::WriteCompileCommands(state_->options.described_project,
                                  std::exchange(state_->requests, {}));
  return state_->report;
}

}  // namespace kiln::shim
