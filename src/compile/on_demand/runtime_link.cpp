#include "compile/on_demand/runtime_link.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/error.h"
#include "binary/elf.h"
#include "compile/drivers/host_steps.h"

namespace kiln::compile {
namespace {

constexpr std::string_view kRuntimeFolder = "runtime/";

// The undefined symbols of an object that the run-time library answers.
struct RuntimeNeeds {
  Strings wrapped;  // CUDA's.
  Strings own;
};

RuntimeNeeds NeedsOf(std::string_view object) {
  RuntimeNeeds needs;
  if (!binary::IsElf(object)) return needs;
  for (const binary::Symbol& symbol : binary::ElfFile(object, "an object").Symbols()) {
    if (symbol.defined || symbol.binding != STB_GLOBAL) continue;
    if (symbol.name.starts_with("__torchkiln_")) needs.own.emplace_back(symbol.name);
    if (symbol.name.starts_with("cuda") &&
        Contains(Embedded("runtime/calls.h"), fmt::format("\nKILN_WRAP({},", symbol.name))) {
      needs.wrapped.emplace_back(symbol.name);
    }
  }
  std::ranges::sort(needs.wrapped);
  std::ranges::sort(needs.own);
  return needs;
}

// An inline function is compiled only if something refers to it.
std::string RuntimeSource(const RuntimeNeeds& needs) {
  std::string source = "#include \"runtime/calls.h\"\n";
  if (!needs.own.empty()) source += "#include \"runtime/loader.h\"\n";
  const auto keep = [&](const std::string& name) {
    source += fmt::format(
        "__attribute__((used)) static auto* const keep{0} = &torchkiln_runtime_1::{0};\n", name);
  };
  for (const std::string& name : needs.wrapped) keep("__wrap_" + name);
  for (const std::string& name : needs.own) keep(name);
  return source;
}

// Of the user's options, only those that say what to compile for.
Arguments RuntimeOptions(const Arguments& host_options) {
  Arguments options = ParseArguments(
      Driver::kHost,
      {"-std=gnu++17", "-O2", "-fPIC", "-fvisibility=hidden", "-fexceptions", "-w", "-I."}, {});
  std::ranges::copy_if(host_options, std::back_inserter(options), [](const Argument& option) {
    return option.StartsWith(
        {"-B", "--sysroot", "-isysroot", "--target", "-target", "--gcc-", "-stdlib=", "-m32",
         "-mcmodel=", "-mbranch-protection=", "-fcf-protection", "-fno-gnu-unique"});
  });
  return options;
}

Task<engine::StepResult> CompileRuntime(Job& job, const HostTool& tool, const Arguments& options,
                                        const RuntimeNeeds& needs) {
  const auto& folder = job.Make<TempDir>(job.scratch.path());
  for (const auto& [name, text] : EmbeddedFiles()) {
    if (name.starts_with(kRuntimeFolder)) WriteFile(folder / name, text);
  }
  WriteFile(folder / "torchkiln_runtime.cpp", RuntimeSource(needs));
  auto& preprocess = job.Make<Preprocess>(job, Preprocess::Plan{.tool = tool,
                                                                .options = options,
                                                                .language = "c++",
                                                                .source = "torchkiln_runtime.cpp",
                                                                .detail = "runtime",
                                                                .generated_in = folder.path()});
  const Task<SourceText> text = preprocess.Text(std::nullopt);
  return engine::Finally({text}, [&job, &tool, &preprocess, options, text] {
    if (!text.ok()) return preprocess.program();
    engine::Step step = HostCompileStep(job, tool, options, "c++", *text, std::nullopt);
    step.work.subject = "the run-time library";
    return job.Program(std::move(step));
  });
}

Task<engine::StepResult> MergeRuntime(Job& job, const HostTool& tool, const RuntimeNeeds& needs,
                                      const std::string& object, const engine::Content& runtime) {
  if (!tool.linker) {
    throw Error(tool.driver.string() + " has no linker, which --kernels on-demand needs",
                "install binutils");
  }
  engine::Step step = job.ClosedStep(job.WorkOf("merge"), {*tool.linker});
  step.argv.insert(step.argv.end(), {"-r", "object.o", "runtime.o", "-o", kObjectName});
  for (const std::string& name : needs.wrapped) step.argv.push_back("--wrap=" + name);
  step.inputs = {{"object.o", job.OnDisk(object)}, {"runtime.o", runtime}};
  step.outputs = {kObjectName};
  step.work.guessed_seconds = 0.1;
  return job.Program(std::move(step));
}

}  // namespace

Task<Built> WithRuntime(Job& job, const HostTool& tool, const Arguments& host_options,
                        const Task<Built>& built) {
  if (!job.services.options.kernels.on_demand) return built;
  return engine::Then({built}, [&job, &tool, &host_options, built] {
    const Result* result = std::get_if<Result>(&*built);
    if (result == nullptr || result->status != 0) return built;
    const RuntimeNeeds needs = NeedsOf(result->output);
    if (needs.wrapped.empty() && needs.own.empty()) return built;
    const Task<engine::StepResult> runtime =
        CompileRuntime(job, tool, RuntimeOptions(host_options), needs);
    const Task<engine::StepResult> merged =
        engine::Finally({runtime}, [&job, &tool, needs, result, runtime] {
          return runtime.ok() ? MergeRuntime(job, tool, needs, result->output,
                                             runtime->outputs.at(kObjectName))
                              : runtime;
        });
    return engine::Finally({merged}, [&job, built, merged] {
      Result whole = std::get<Result>(*built);
      if (merged.ok()) {
        whole.output = merged->outputs.at(kObjectName).Read();
        return Built(std::move(whole));
      }
      return Built(Result{
          .status = 1,
          .diagnostics =
              fmt::format("{}error: {} cannot be given the run-time library of on-demand kernels\n"
                          "hint: build with --kernels all\n",
                          merged->err, job.subject)});
    });
  });
}

}  // namespace kiln::compile
