#include "compile/compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "compile/cache/command_key.h"
#include "compile/cache/receipt.h"
#include "compile/command/unsupported.h"
#include "compile/drivers/hip.h"
#include "compile/drivers/host.h"
#include "compile/drivers/link.h"
#include "compile/drivers/nvcc.h"
#include "compile/shard.h"
#include "toolchain/advice.h"

namespace kiln::compile {
namespace {

// A command that is understood, on its way to an outcome.
struct KnownCommand {
  std::shared_ptr<const Request> request;
  Invocation invocation;
  PathMap map;
  std::string subject;
  Digest key;
};

// Its entry in history, with a guess for a command that has none. Before its plan is known, that
// orders it among the others and counts towards the time left.
std::pair<engine::Work, int> WorkAndStepsOf(const KnownCommand& command,
                                            const CompileSettings& settings) {
  const Invocation& invocation = command.invocation;
  std::set<std::string> archs;
  for (const Argument& option : invocation.options) {
    if (!option.StartsWith({"-gencode", "-arch", "-code", "--offload-arch"})) continue;
    for (const std::string& word : SplitAny(option.name + "=" + option.value, "=,[]\"")) {
      if (word.starts_with("compute_") || word.starts_with("sm_") || word.starts_with("gfx")) {
        archs.insert(word.substr(word.find('_') + 1));
      }
    }
  }
  const bool for_gpu = invocation.language == "cu" || invocation.language == "hip";
  const int chains = for_gpu ? std::max(1, static_cast<int>(archs.size())) : 0;
  const bool links = invocation.action == Action::kLinkShared;
  std::error_code error;
  const std::uintmax_t size = fs::file_size(command.request->cwd / invocation.source, error);
  const double scale = 1 + (error ? 0 : 1e-5 * static_cast<double>(size));
  return {{.kind = "command",
           .subject = command.subject,
           .detail = fmt::format("{} {} {}", Join({archs.begin(), archs.end()}, ","),
                                 settings.prune, settings.verify),
           .guessed_seconds = links ? 1 : scale * (6 + (for_gpu ? 5 : 0) + 8 * chains)},
          links     ? 1
          : for_gpu ? 5 + 3 * chains
                    : 2};
}

// Stages run in one locale, so that everyone can share their results.
std::string InUsersLocale(const std::string& diagnostics, const Environment& env) {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = ToLower(Lookup(env, name));
    if (Contains(locale, "utf")) return diagnostics;
    if (!locale.empty()) break;
  }
  return ReplaceAll(ReplaceAll(diagnostics, "\xE2\x80\x98", "'"), "\xE2\x80\x99", "'");
}

Outcome OutcomeOf(Result result, const Request& request, const Invocation& invocation,
                  const PathMap& map) {
  Outcome outcome{.status = result.status,
                  .err = InUsersLocale(map.UnmapText(result.diagnostics), request.env)};
  if (!outcome.ok()) return outcome;
  outcome.products.push_back({request.cwd / invocation.output, std::move(result.output),
                              invocation.action == Action::kLinkShared});
  if (const std::optional<DepfileRequest>& depfile = invocation.depfile) {
    Strings files;
    for (const Read& read : result.reads) {
      if (read.kind == Read::kUserFile ||
          (read.kind == Read::kSystemFile && depfile->system_headers)) {
        files.push_back(map.Unmap(read.path));
      }
    }
    outcome.products.push_back({request.cwd / depfile->path, FormatDepfile(*depfile, files)});
  }
  if (result.reads_blob)
    outcome.receipt = MakeReceipt(*result.reads_blob, result.steps, request.cwd, map);
  return outcome;
}

Task<Built> DriverNodes(Job& job) {
  if (job.invocation.action == Action::kCompileCuda) return CompileCuda(job);
  if (job.invocation.action == Action::kCompileHip) return CompileHip(job);
  return job.invocation.action == Action::kLinkShared ? LinkShared(job) : CompileHost(job);
}

}  // namespace

struct Compiler::State {
  using CommandPtr = std::shared_ptr<const KnownCommand>;

  State(engine::Engine& engine, CompileSettings settings, Shard* shard)
      : engine(engine), services{engine, std::move(settings)}, shard(shard) {}

  Task<Outcome> Plan(const std::shared_ptr<const Request>& request, store::FileMemo& memo) {
    const auto subject = std::make_shared<std::string>(NameOfCommand(*request));
    const Task<Outcome> split = engine::Then(
        {}, [this, request, subject, &memo] { return Understand(request, *subject, memo); });
    const auto fall_back = [this, request, subject](const Unsupported& why) {
      return FallBack(*request, *subject, why.what());
    };
    return WithEdges(*request, engine::Catch<Unsupported>(split, fall_back));
  }

  // Null for a kind of command that is not cached. `subject` is told its name once that is known.
  CommandPtr Identify(const std::shared_ptr<const Request>& request, std::string& subject) {
    Invocation invocation = Interpret(*request);
    if (invocation.action == Action::kOther) return nullptr;
    PathMap map = PathMap::For(*request, invocation.options);
    subject = SubjectOf(*request, invocation, map);
    const Digest key = CommandKey(services, *request, invocation, map);
    return std::make_shared<const KnownCommand>(
        KnownCommand{request, std::move(invocation), std::move(map), subject, key});
  }

  Task<Outcome> Understand(const std::shared_ptr<const Request>& request, std::string& subject,
                           store::FileMemo& memo) {
    const CommandPtr command = Identify(request, subject);
    if (!command) return RunAsItIs(engine, *request, subject, "this kind of command is not cached");
    if (shard != nullptr && shard->LeavesOut(*request, command->invocation, command->key)) {
      return engine::Ready(OutcomeOf({}, *request, command->invocation, command->map));
    }
    Task<Outcome> outcome =
        engine::Exclusive(command->key, [this, command, &memo] { return LookUp(command, memo); });
    if (shard == nullptr) return outcome;
    return engine::Then({outcome}, [this, command, outcome] {
      if (!outcome->ok()) shard->NoteFailure(*command->request, command->invocation);
      return outcome;
    });
  }

  void DealToShards(const std::vector<Request>& requests) {
    std::vector<std::pair<double, Digest>> costs;
    for (const Request& request : requests) {
      try {
        std::string subject;
        if (const CommandPtr command =
                Identify(std::make_shared<const Request>(request), subject)) {
          costs.emplace_back(WorkAndStepsOf(*command, services.options).first.guessed_seconds,
                             command->key);
        }
      } catch (const Unsupported&) {
        continue;  // It is not cached, so every job runs it.
      }
    }
    shard->Deal(std::move(costs));
  }

  // A hit takes no core and no place, so it waits for no other command.
  Task<Outcome> LookUp(const CommandPtr& command, store::FileMemo& memo) {
    const Request& request = *command->request;
    ManifestLookup lookup = FindInManifest(engine.store(), command->key,
                                           FileView(engine.store(), request, &memo), command->map);
    if (!lookup.hit) {
      const auto [work, steps] = WorkAndStepsOf(*command, services.options);
      return engine::Limited(
          [this, command, why = std::move(lookup.why_missed)] { return Build(command, why); },
          {steps, engine.PredictSeconds(work)});
    }
    if (request.ahead) return engine::Ready(Outcome());
    if (!TakeRunAhead(command->key))
      engine.accounts().CountCached(lookup.hit->steps, lookup.hit->seconds);
    if (lookup.hit->fallback) engine.accounts().CountFallback();
    return engine::Ready(
        OutcomeOf(std::move(*lookup.hit), request, command->invocation, command->map));
  }

  Task<Outcome> Build(const CommandPtr& command, const std::string& why_missed) {
    const auto job = std::make_shared<Job>(services, *command->request, command->invocation,
                                           command->map, why_missed);
    const Task<Built> built = DriverNodes(*job);
    return engine::Then({built},
                        [this, command, job, built] { return Conclude(*command, *job, *built); });
  }

  Outcome Conclude(const KnownCommand& command, Job& job, const Built& built) {
    const Request& request = *command.request;
    if (const Outcome* as_it_is = std::get_if<Outcome>(&built)) {
      if (as_it_is->ok()) NoteFallback(job.subject, "it fails when split into stages");
      return *as_it_is;
    }
    Result result = std::get<Result>(built);
    job.Conclude(command.key, result);
    if (result.status == 0) {
      engine.RememberSeconds(WorkAndStepsOf(command, services.options).first, result.seconds);
    }
    if (request.ahead) {
      const std::lock_guard lock(mutex);
      run_ahead.insert(command.key);
    } else if (result.fallback) {
      engine.accounts().CountFallback();
    }
    return OutcomeOf(std::move(result), request, command.invocation, command.map);
  }

  Task<Outcome> FallBack(const Request& request, const std::string& subject,
                         const std::string& why) {
    const Task<Outcome> outcome = RunAsItIs(engine, request, subject, why);
    return engine::Then({outcome}, [this, outcome, subject, why] {
      if (outcome->ok()) NoteFallback(subject, why);
      return outcome;
    });
  }

  // Whether the steps of this command were counted when it was run ahead.
  bool TakeRunAhead(const Digest& key) {
    const std::lock_guard lock(mutex);
    return run_ahead.erase(key) != 0;
  }

  void NoteFallback(const std::string& subject, const std::string& why) {
    engine.accounts().CountFallback();
    log::Note(fmt::format("{} was built as it is, without the cache: {}", subject, why));
  }

  // The edges between commands, which their build system keeps to itself: a command follows those
  // whose outputs it names.
  Task<Outcome> WithEdges(const Request& request, const Task<Outcome>& outcome) {
    if (!engine.accounts().keeps_timeline()) return outcome;
    engine::SpanIds inputs;
    std::string output;
    const std::lock_guard lock(mutex);
    for (std::size_t i = 1; i < request.argv.size(); ++i) {
      const std::string path = Absolute(request.argv[i], request.cwd);
      if (request.argv[i - 1] == "-o") {
        output = path;
      } else if (const auto made = made_by.find(path); made != made_by.end()) {
        inputs.insert(inputs.end(), made->second.begin(), made->second.end());
      }
    }
    const Task<Outcome> following =
        engine::Then({engine::EndOfSpans(inputs)}, [outcome] { return outcome; });
    return engine::Then({following}, [this, following, output] {
      const std::lock_guard lock(mutex);
      if (auto spans = engine::LastSpansOf(following); !spans.empty()) made_by[output] = spans;
      return following;
    });
  }

  engine::Engine& engine;
  Services services;
  Shard* const shard;
  store::FileMemo files{engine.store(), store::FileMemo::kUntilChanged};
  std::mutex mutex;  // Guards the rest.
  std::set<Digest> run_ahead;
  std::map<std::string, engine::SpanIds> made_by;
};

Compiler::Compiler(engine::Engine& engine, CompileSettings settings, Shard* shard)
    : state_(std::make_unique<State>(engine, std::move(settings), shard)) {}

Compiler::~Compiler() = default;

const Shard* Compiler::shard() const { return state_->shard; }

Task<Outcome> Compiler::Plan(const std::shared_ptr<const Request>& request) {
  return state_->Plan(request, state_->files);
}

Outcome Compiler::Run(const Request& request) {
  return state_->engine.Wait(Plan(std::make_shared<const Request>(request)));
}

void Compiler::RunAll(const std::vector<Request>& requests) {
  if (state_->shard != nullptr) state_->DealToShards(requests);
  store::FileMemo files(state_->engine.store(), store::FileMemo::kOneBatch);
  engine::Needs commands;
  for (const Request& request : requests) {
    // It is the caller's, who waits here until its nodes have ended.
    const Task<Outcome> outcome = state_->Plan({std::shared_ptr<void>(), &request}, files);
    commands.push_back(engine::Then({outcome}, [&request, outcome] {
      log::Raw(outcome->out + outcome->err);
      if (!outcome->ok()) {
        const std::string advice = toolchain::AdviceFor(outcome->out + outcome->err);
        throw Error(NameOfCommand(request) + " failed to build",
                    advice.empty() ? "see the messages above" : advice);
      }
      WriteProducts(outcome->products);
      return true;
    }));
  }
  state_->engine.WaitForAll(commands);
}

std::optional<int> Compiler::StillHolds(const Strings& receipts, const std::vector<Root>& roots) {
  return CheckReceipts(state_->services.engine.store(), receipts, roots);
}

void WriteProducts(const std::vector<Product>& products) {
  for (const Product& product : products) {
    // A rename would replace a device such as /dev/null.
    std::error_code error;
    const auto write = fs::is_other(product.path, error) ? WriteFile : WriteFileAtomically;
    write(product.path, product.bytes, product.executable);
  }
}

}  // namespace kiln::compile
