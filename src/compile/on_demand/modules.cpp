#include "compile/on_demand/modules.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "kernels/choice.h"
#include "kernels/ptx.h"
#include "kernels/shared_state.h"
#include "prune/prune.h"
#include "store/fields.h"
#include "toolchain/arch.h"

namespace kiln::compile {
namespace {

using engine::Task;

constexpr store::Table kKernelTable{"kernel-1", true};
constexpr const char* kModuleCubin = "module.cubin";
constexpr const char* kModuleFatbin = "module.fatbin";
constexpr const char* kUnprunedHint =
    "if `--kernels all` builds it, build with --no-prune and please report this";

Hasher KeyOfTarget(const kernels::Unit& unit, const kernels::Target& target) {
  Hasher hasher;
  hasher.Add(unit.compiler).Add(unit.module_id).Add(target.text->digest).Add(target.arch);
  return hasher.Add(store::PackFields(target.text->cicc)).Add(store::PackFields(unit.ptxas));
}

std::string FirstMissing(const Strings& wanted, const Strings& present) {
  const kernels::KernelNames names(present.begin(), present.end());
  const auto missing =
      std::ranges::find_if(wanted, [&](auto& name) { return !names.contains(name); });
  return missing == wanted.end() ? "" : *missing;
}

}  // namespace

ModuleMaker::ModuleMaker(engine::Engine& engine, const kernels::Unit& unit, kernels::Target target)
    : engine_(engine), unit_(unit), target_(std::move(target)), key_(KeyOfTarget(unit, target_)) {}

Digest ModuleMaker::KeyOf(const std::string& kernel) const {
  return Hasher(key_).Add(kernel).Finish();
}

std::optional<Digest> ModuleMaker::Recorded(const std::string& kernel) const {
  return Digest::FromHex(engine_.store().GetRecord(kKernelTable, KeyOf(kernel)).value_or(""));
}

std::optional<KernelModule> ModuleMaker::Load(const Digest& blob) const {
  std::optional<Strings> fields = store::UnpackFields(engine_.store().GetBlob(blob).value_or(""));
  if (!fields || fields->size() < 3) return std::nullopt;
  return KernelModule{
      fields->at(0) == "whole", std::move(fields->at(1)), {fields->begin() + 2, fields->end()}};
}

void ModuleMaker::Save(const KernelModule& module) const {
  Strings fields = {module.whole ? "whole" : "part", module.fatbin};
  fields.insert(fields.end(), module.kernels.begin(), module.kernels.end());
  const std::string blob = engine_.store().PutBlob(store::PackFields(fields)).Hex();
  if (module.whole) engine_.store().PutRecord(kKernelTable, KeyOf(""), blob);
  for (const std::string& kernel : module.kernels) {
    engine_.store().PutRecord(kKernelTable, KeyOf(kernel), blob);
  }
}

engine::Step ModuleMaker::StepOf(const std::string& kind, const std::vector<fs::path>& tool,
                                 const Strings& arguments, engine::Files inputs,
                                 const std::string& output, std::size_t kernels) const {
  engine::Step step{.work = {.kind = kind,
                             .subject = unit_.source,
                             .detail = fmt::format("{}, {} kernels", target_.arch, kernels)},
                    .argv = {tool.at(0)},
                    .inputs = std::move(inputs),
                    .outputs = {output}};
  step.argv.insert(step.argv.end(), arguments.begin(), arguments.end());
  for (const fs::path& file : tool) {
    const std::optional<Digest> digest = engine_.store().FileDigest(file);
    if (!digest) throw Error(file.string() + " cannot be read", "install that CUDA toolkit again");
    step.tool.emplace_back(file, *digest);
  }
  for (const auto& [name, content] : step.inputs) step.work.input_bytes += content.size();
  step.work.guessed_seconds = 2e-6 * static_cast<double>(step.work.input_bytes);
  step.work.guessed_memory_bytes = (64 << 20) + (kind == "cicc" ? 400 : 60) * step.work.input_bytes;
  return step;
}

void ModuleMaker::Fail(const Strings& names, const engine::StepResult& result) const {
  constexpr std::size_t kLongest = 6000;
  const std::string what =
      names.size() == 1 ? "the kernel " + kernels::ShortKernelName(names[0]) : "the kernels";
  throw Error(
      fmt::format("{} of {} cannot be compiled for {} (status {}):\n{}", what, unit_.source,
                  target_.arch, result.status, Trim(result.out + result.err).substr(0, kLongest)),
      kUnprunedHint);
}

Task<KernelModule> ModuleMaker::Compile(const toolchain::DeviceCompiler& compiler,
                                        const Strings& names) const {
  std::set<kernels::KernelId> ids;
  const kernels::KernelNames wanted(names.begin(), names.end());
  for (const kernels::Instance& kernel : unit_.kernels) {
    if (wanted.contains(kernel.name)) ids.insert(kernel.id);
  }
  const auto run_cicc = [this, compiler, ids] {
    const std::string guarded = unit_.Text(*target_.text);
    std::vector<fs::path> tool = {compiler.Cicc()};
    for (const fs::path& file : ListFiles(compiler.Libdevice()))
      tool.push_back(compiler.Libdevice() / file);
    engine::Step step =
        StepOf("cicc", tool, target_.text->cicc,
               {{kernels::kUnitSource,
                 engine::Content::OnDisk(engine_.store(),
                                         ids.empty() ? kernels::SelectAllInstances(guarded)
                                                     : kernels::SelectKernels(guarded, ids))},
                {kernels::kUnitModuleId, engine::Content::Of(unit_.module_id)}},
               kernels::kUnitPtx, ids.empty() ? unit_.kernels.size() : ids.size());
    step.unkeyed_env["NVVMIR_LIBRARY_DIR"] = compiler.Libdevice();
    return engine_.Program(std::move(step));
  };
  const Task<engine::StepResult> cicc = engine::Then({}, run_cicc, {3, 10});
  return engine::Finally({cicc}, [this, compiler, names, cicc] {
    if (!cicc.ok()) Fail(names, *cicc);
    const std::string ptx =
        kernels::WithoutPlaceholders(cicc->outputs.at(kernels::kUnitPtx).Read());
    if (Contains(ptx, prune::kDroppedBodyTrap)) {
      throw Error("a kernel of " + unit_.source + " calls a function whose body was pruned",
                  kUnprunedHint);
    }
    KernelModule module{.whole = names.empty(), .kernels = kernels::CompiledKernels(ptx)};
    if (module.whole) return Assemble(compiler, ptx, std::move(module));
    std::string why = kernels::WhyKernelsShareState(ptx, unit_.Text(*target_.text));
    if (!FirstMissing(names, module.kernels).empty())
      why = "a kernel has another id for this architecture";
    if (why.empty()) return Assemble(compiler, ptx, std::move(module));
    log::Detail(fmt::format("{}: compiling all its kernels together, since {}", unit_.source, why));
    const Task<KernelModule> whole = Compile(compiler, {});
    return engine::Then({whole}, [this, names, whole] {
      const std::string missing = FirstMissing(names, whole->kernels);
      if (missing.empty()) return whole;
      throw Error(fmt::format("{} does not define the kernel {} for {}", unit_.source,
                              kernels::ShortKernelName(missing), target_.arch),
                  "a kernel must not depend on __CUDA_ARCH__ to exist");
    });
  });
}

Task<KernelModule> ModuleMaker::Assemble(const toolchain::DeviceCompiler& compiler,
                                         const std::string& ptx, KernelModule module) const {
  const engine::Content text = engine::Content::OnDisk(engine_.store(), ptx);
  Strings arguments = unit_.ptxas;
  arguments.insert(arguments.end(),
                   {"-arch=" + target_.arch, kernels::kUnitPtx, "-o", kModuleCubin});
  const Task<engine::StepResult> ptxas =
      engine_.Program(StepOf("ptxas", {compiler.Ptxas()}, arguments, {{kernels::kUnitPtx, text}},
                             kModuleCubin, module.kernels.size()));
  const Task<engine::StepResult> packed = engine::Finally({ptxas}, [=, this] {
    // A GPU that is newer than ptxas gets the PTX, for its driver to compile.
    if (!ptxas.ok() && (target_.was_built || !Contains(ptxas->err, "gpu-name")))
      Fail(module.kernels, *ptxas);
    const std::string& arch = ptxas.ok() ? target_.arch : target_.text->arch;
    const std::string file = ptxas.ok() ? kModuleCubin : kernels::kUnitPtx;
    return engine_.Program(
        StepOf("fatbinary", {compiler.Fatbinary()},
               {fmt::format("--create={}", kModuleFatbin), "-64",
                fmt::format("--image3=kind={},sm={},file={}", ptxas.ok() ? "elf" : "ptx",
                            arch.substr(arch.find('_') + 1), file)},
               {{file, ptxas.ok() ? ptxas->outputs.at(file) : text}}, kModuleFatbin,
               module.kernels.size()));
  });
  return engine::Finally({packed}, [this, packed, module]() mutable {
    if (!packed.ok()) Fail(module.kernels, *packed);
    module.fatbin = packed->outputs.at(kModuleFatbin).Read();
    Save(module);
    return module;
  });
}

Error NoCompilerError(const kernels::Unit& unit) {
  return Error(fmt::format("the kernels of {} wait to be compiled by nvcc {}, which was not found",
                           unit.source, unit.compiler),
               "name that toolkit in CUDA_HOME, or install it with `torchkiln warm PACKAGE "
               "--compiler-only`");
}

Error NoTargetError(const kernels::Unit& unit, int gpu) {
  Strings archs;
  for (const kernels::UnitText& text : unit.texts) archs.push_back(text.arch);
  const std::string name = toolchain::CudaArch{gpu}.Text();
  return Error(fmt::format("the kernels of {} cannot be compiled for a {} GPU: it was built for {}",
                           unit.source, name, Join(archs, ", ")),
               "build it again with --arch " + name);
}

}  // namespace kiln::compile
