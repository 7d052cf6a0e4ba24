#include "compile/compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "compile/cache/command_key.h"
#include "compile/cache/receipt.h"
#include "compile/command/unsupported.h"
#include "compile/drivers/hip.h"
#include "compile/drivers/host.h"
#include "compile/drivers/link.h"
#include "compile/drivers/nvcc.h"
#include "compile/gate.h"

namespace kiln::compile {
namespace {

// Enough commands under way that the scheduler always has a choice.
int GateWidth(const engine::Engine& engine) { return 2 * engine.jobs() + 2; }

// For ordering commands before their plans are known.
double PredictCommandSeconds(engine::Engine& engine, const Invocation& invocation,
                             const std::string& subject) {
  const auto predict = [&](const char* kind, const std::string& detail, double guess) {
    return engine.PredictSeconds(
        {.kind = kind, .subject = subject, .detail = detail, .guessed_seconds = guess});
  };
  if (invocation.action == Action::kLinkShared) return predict("link", "", 1);
  double seconds = predict("compile", "", 5);
  if (invocation.language != "cu") return seconds;
  std::set<std::string> archs;
  for (const Argument& option : invocation.options) {
    for (const std::string& word : SplitAny(option.value, "=,[]\"")) {
      if (word.starts_with("compute_")) archs.insert(word.substr(8));
    }
  }
  for (const std::string& arch : archs) {
    seconds += predict("cicc", "compute_" + arch, 5) + predict("ptxas", "sm_" + arch, 2);
  }
  return seconds + predict("cudafe++", "", 3);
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

std::variant<Result, Outcome> Perform(Job& job) {
  if (job.invocation.action == Action::kCompileCuda) return CompileCuda(job);
  if (job.invocation.action == Action::kCompileHip) return CompileHip(job);
  return job.invocation.action == Action::kLinkShared ? LinkShared(job) : CompileHost(job);
}

}  // namespace

struct Compiler::State {
  State(engine::Engine& engine, Options options)
      : services{engine, options}, gate(GateWidth(engine)) {}

  Outcome Run(const Request& request, const Invocation& invocation, const PathMap& map) {
    engine::Engine& engine = services.engine;
    const Digest key = CommandKey(services, request, invocation, map);
    const FileView files(engine.store(), request);
    const bool speculative = request.speculative != nullptr;
    const Gate::Pass pass(
        gate, key, PredictCommandSeconds(engine, invocation, SubjectOf(request, invocation, map)),
        request.speculative.get());
    ThrowIfInterrupted();
    ManifestLookup lookup = FindInManifest(engine.store(), key, files, map);
    if (lookup.hit) {
      if (!speculative && !TakeRunAhead(key)) {
        engine.CountCached(lookup.hit->steps, lookup.hit->seconds);
      }
      if (!speculative && lookup.hit->fallback) engine.CountFallback();
      return OutcomeOf(std::move(*lookup.hit), request, invocation, map);
    }
    Job job(services, request, invocation, map, lookup.why_missed);
    std::variant<Result, Outcome> performed = Perform(job);
    if (Outcome* as_it_is = std::get_if<Outcome>(&performed)) {
      if (as_it_is->ok()) NoteFallback(request, job.subject, "it fails when split into stages");
      return std::move(*as_it_is);
    }
    auto& result = std::get<Result>(performed);
    job.Conclude(key, result);
    if (speculative) {
      const std::lock_guard lock(mutex);
      run_ahead.insert(key);
    } else if (result.fallback) {
      engine.CountFallback();
    }
    return OutcomeOf(std::move(result), request, invocation, map);
  }

  // Whether the steps of this command were counted when it was run ahead.
  bool TakeRunAhead(const Digest& key) {
    const std::lock_guard lock(mutex);
    return run_ahead.erase(key) != 0;
  }

  void NoteFallback(const Request& request, const std::string& subject, const std::string& why) {
    if (request.speculative) return;
    services.engine.CountFallback();
    log::Note(fmt::format("{} was built as it is, without the cache: {}", subject, why));
  }

  Services services;
  Gate gate;
  std::mutex mutex;
  std::set<Digest> run_ahead;
};

Compiler::Compiler(engine::Engine& engine, Options options)
    : state_(std::make_unique<State>(engine, options)) {}

Compiler::~Compiler() = default;

Outcome Compiler::Run(const Request& request) {
  engine::Engine& engine = state_->services.engine;
  std::string subject = NameOfCommand(request);
  try {
    const Invocation invocation = Interpret(request);
    if (invocation.action == Action::kOther) {
      return RunAsItIs(engine, request, subject, "this kind of command is not cached");
    }
    const PathMap map = PathMap::For(request, invocation.options);
    subject = SubjectOf(request, invocation, map);
    return state_->Run(request, invocation, map);
  } catch (const Unsupported& why) {
    Outcome outcome = RunAsItIs(engine, request, subject, why.what());
    if (outcome.ok()) state_->NoteFallback(request, subject, why.what());
    return outcome;
  }
}

void Compiler::RunAll(const std::vector<Request>& requests) {
  engine::Engine& engine = state_->services.engine;
  std::vector<double> seconds;
  for (const Request& request : requests) {
    try {
      const Invocation invocation = Interpret(request);
      const PathMap map(request.roots, request.cwd);
      seconds.push_back(
          PredictCommandSeconds(engine, invocation, SubjectOf(request, invocation, map)));
    } catch (const Unsupported&) {
      seconds.push_back(60);
    }
  }
  std::vector<std::size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return seconds[i]; });
  engine.Expect(2 * static_cast<int>(order.size()),
                std::accumulate(seconds.begin(), seconds.end(), 0.0));

  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  const auto work = [&] {
    for (std::size_t turn = next++; turn < order.size(); turn = next++) {
      const Request& request = requests[order[turn]];
      engine.Expect(-2, -seconds[order[turn]]);
      if (failed) continue;
      try {
        const Outcome outcome = Run(request);
        log::Raw(outcome.out + outcome.err);
        if (!outcome.ok())
          throw Error(NameOfCommand(request) + " failed to build", "see the messages above");
        WriteProducts(outcome.products);
      } catch (...) {
        failed = true;
        throw;
      }
    }
  };
  std::vector<std::future<void>> workers(std::min<std::size_t>(GateWidth(engine), order.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (const std::future<void>& worker : workers) worker.wait();
  for (std::future<void>& worker : workers) worker.get();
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
