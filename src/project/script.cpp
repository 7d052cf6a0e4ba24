#include "project/script.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "source/checkout.h"
#include "toolchain/advice.h"
#include "toolchain/cuda_parts.h"
#include "toolchain/probe.h"

namespace kiln::project {
namespace {

constexpr std::size_t kShownLogLines = 60;

// Of a Python traceback, keeps the exception and the last frame that lies in `source`.
Strings WithoutFrames(const Strings& lines, const fs::path& source) {
  Strings kept;
  Strings own_frame;
  bool in_traceback = false;
  bool in_own_frame = false;
  for (const std::string& line : lines) {
    if (line == "Traceback (most recent call last):") {
      in_traceback = true;
    } else if (in_traceback && line.starts_with("  ")) {
      if (line.starts_with("  File \"")) {
        in_own_frame = line.starts_with("  File \"<string>\"") ||
                       (!source.empty() && line.starts_with("  File \"" + source.string()));
        if (in_own_frame) own_frame.clear();
      }
      if (in_own_frame) own_frame.push_back(line);
    } else if (!line.starts_with("During handling of the above exception") &&
               !line.starts_with("The above exception was the direct cause") && !line.empty()) {
      kept.insert(kept.end(), own_frame.begin(), own_frame.end());
      own_frame.clear();
      in_traceback = in_own_frame = false;
      kept.push_back(line);
    }
  }
  return kept;
}

// A build chooses its own targets unless the user did, and keeps those that a source requires.
Strings ArchsOfEveryKernel(const toolchain::Toolchain& tools, const shim::Report& report) {
  if (!tools.cuda) return {};
  toolchain::CudaArchs archs = tools.cuda_archs;
  for (const toolchain::CudaArchs& built : report.targets) {
    std::erase_if(archs, [&](const auto& arch) { return std::ranges::count(built, arch) == 0; });
  }
  return toolchain::ArchTexts(archs);
}

Strings ArchsOfAnyKernel(const toolchain::Toolchain& tools, const shim::Report& report) {
  if (tools.rocm) return tools.rocm_archs;
  toolchain::CudaArchs archs;
  for (const auto& built : report.targets) archs.insert(archs.end(), built.begin(), built.end());
  return toolchain::ArchTexts(toolchain::Merged(archs));
}

// To the compilers' receipts, what lies behind a link that a script made is part of the work
// folder, and so never changes. Returns one that leads where that is not so, or an empty path.
fs::path LinkOutOf(const ScriptSetup& setup, std::vector<fs::path> trusted) {
  for (const source::SourceTree::Link& link : setup.linked_data) trusted.push_back(link.target);
  for (fs::path& folder : trusted) folder = toolchain::Resolved(folder);
  std::error_code error;
  for (fs::recursive_directory_iterator
           at(setup.work, fs::directory_options::skip_permission_denied, error),
       end;
       !error && at != end; at.increment(error)) {
    if (!at->is_symlink(error)) continue;
    const fs::path target = toolchain::Resolved(at->path());
    const auto holds_it = [&](const fs::path& folder) { return IsWithin(target, folder); };
    if (std::ranges::none_of(trusted, holds_it)) return at->path();
  }
  return {};
}

}  // namespace

ScriptRunner::ScriptRunner(const Context& context, const toolchain::Toolchain& tools,
                           ScriptSetup setup)
    : context_(context),
      tools_(tools),
      setup_(std::move(setup)),
      server_(context.engine, context.compiler, PrepareShims()) {}

shim::ServerOptions ScriptRunner::PrepareShims() {
  shim::ServerOptions options{.env = setup_.env,
                              .roots = {{"work", setup_.work}},
                              .confinement = setup_.confinement,
                              .archs_origin = tools_.archs_origin};
  if (!log::IsVerbose()) options.show_failure = [this](std::string_view text) { Show(text); };
  if (setup_.source == setup_.original) options.described_project = setup_.source;
  if (!setup_.source.empty()) options.roots.push_back({"source", setup_.source});
  // The key does not cover what a compiler reads there.
  for (const source::SourceTree::Link& link : setup_.linked_data) {
    options.roots.push_back(
        {fmt::format("data-{}", options.roots.size()), setup_.source / link.name});
    if (options.confinement) options.confinement->readable.push_back(link.target);
  }
  if (tools_.archs_requested && !setup_.keep_archs) options.archs = tools_.cuda_archs;
  options.retarget = shim::ParseRetargetMode(context_.options.toolchain.retarget);
  if (tools_.cuda) options.cuda_prefixes = toolchain::CudaPrefixes(*tools_.cuda, tools_.python);
  for (const auto& [variable, name] : {std::pair{"HOME", "home"}, {"TMPDIR", "tmp"}}) {
    MakeDirectories(setup_.work / name);
    options.env[variable] = setup_.work / name;
  }
  if (options.confinement) {
    for (const fs::path& folder : setup_.fixed) options.confinement->readable.push_back(folder);
    options.confinement->writable.push_back(setup_.work);
    if (!setup_.outputs.empty()) options.confinement->writable.push_back(setup_.outputs);
    options.confinement->temporary = options.env.at("TMPDIR");
  }
  observer_.emplace(context_.store, setup_.program, setup_.cwd, options.env, options.confinement);
  return options;
}

void ScriptRunner::Show(std::string_view output) const {
  if (setup_.source.empty()) return log::Raw(output);
  log::Raw(ReplaceAll(output, (setup_.source / "").native(), (setup_.original / "").native()));
}

ProcessResult ScriptRunner::Run(Command command) {
  command.merge_output = true;
  if (!command.on_output && log::IsVerbose()) {
    command.on_output = [this](std::string_view output) { Show(output); };
  }
  return RunProcess(server_.Prepare(std::move(command)));
}

Product ScriptRunner::Succeed() {
  const shim::Report report = server_.Finish();
  Product product{
      .wheel_archs = ArchsOfAnyKernel(tools_, report),
      .facts = {.archs = ArchsOfEveryKernel(tools_, report), .build_folders = {setup_.work}},
      .evidence = {.receipts = report.receipts.value_or(Strings())}};
  if (!report.receipts) product.evidence.gap = "what one of its compiler calls read is not known";
  std::vector<fs::path> vouched = setup_.fixed;
  vouched.push_back(setup_.work);
  if (!setup_.outputs.empty()) vouched.push_back(setup_.outputs);
  if (const std::optional<std::string> receipt = observer_->Finish(vouched)) {
    product.evidence.receipts.push_back(*receipt);
  } else {
    product.evidence.gap = "not all that its scripts read could be watched";
  }
  vouched.insert(vouched.end(), {context_.store.root(), tools_.python.executable});
  if (tools_.python.torch) vouched.push_back(tools_.python.torch->root);
  if (tools_.cuda) vouched.push_back(tools_.cuda->installed);
  const bool compiled = report.receipts && !report.receipts->empty();
  if (const fs::path link = compiled ? LinkOutOf(setup_, vouched) : ""; !link.empty()) {
    product.evidence.gap = fmt::format("its scripts made {}, a link that leads out of their folder",
                                       link.filename().string());
  }
  if (report.failure_shown) {
    product.facts.warnings.emplace_back("a compile failed, and the build went on without it");
    log::Warn(product.facts.warnings.back());
  }
  return product;
}

std::string ScriptRunner::AdviceOn(const std::string& output, bool from_compiler) const {
  for (const source::SourceTree::Link& link : setup_.linked_data) {
    if (!Contains(output, "Read-only file system") || !Contains(output, link.name.native()))
      continue;
    return fmt::format("git ignores {0}, which the build may only read; pass --exclude {0}",
                       link.name.filename().string());
  }
  toolchain::AdviceFacts facts;
  if (!from_compiler) facts["build-script"];
  if (setup_.confinement) facts["sandbox"];
  if (setup_.confinement && !context_.options.allow_network) facts["no-network"];
  const Strings empty = setup_.source.empty() ? Strings() : source::EmptySubmodules(setup_.source);
  if (!empty.empty()) facts["empty-submodules"] = Join(empty, ", ");
  const std::string advice = toolchain::AdviceFor(output, facts);
  return setup_.source.empty() ? advice : ReplaceAll(advice, (setup_.source / "").native(), "");
}

void ScriptRunner::Fail(const std::string& message, const std::string& log, std::string hint) {
  const shim::Report report = server_.Finish();
  // A compiler's own words matter more than all that a build system wraps them in.
  const std::string_view said = Trim(report.failure);
  const bool compiler_failed = !said.empty() && Contains(log, SplitLines(said).back());
  if (!log::IsVerbose()) {
    Strings lines = WithoutFrames(SplitLines(log), setup_.source);
    const std::size_t shown = compiler_failed ? 1 : kShownLogLines;
    if (lines.size() > shown) lines.erase(lines.begin(), lines.end() - shown);
    if (compiler_failed && !report.failure_shown) Show(report.failure);
    if (!lines.empty()) Show(Join(lines, "\n") + "\n");
  }
  if (hint.empty()) hint = AdviceOn(compiler_failed ? report.failure : log, compiler_failed);
  if (hint.empty() && !log::IsVerbose()) hint = "-v shows all of the build's output";
  if (Contains(log, "ModuleNotFoundError")) throw MissingModule(message, hint);
  throw Error(message, hint);
}

}  // namespace kiln::project
