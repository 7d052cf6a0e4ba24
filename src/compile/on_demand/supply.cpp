#include "compile/on_demand/supply.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "base/error.h"
#include "base/file_lock.h"
#include "base/log.h"
#include "kernels/choice.h"

namespace kiln::compile {
namespace {

// Held by the process that compiles a kernel, while the others that want it wait. A store that
// cannot be written has no locks, and then each compiles for itself.
class CompileLock {
 public:
  CompileLock(const store::Store& store, const Digest& key)
      : path_(store.root() / "locks" / ("kernel-" + key.Hex())) {
    try {
      lock_ = FileLock::Acquire(path_);
    } catch (const Error& error) {
      log::Detail(error.what());
    }
  }
  CompileLock(const CompileLock&) = delete;
  ~CompileLock() {
    if (lock_) RemoveTree(path_);
  }

 private:
  const fs::path path_;
  std::optional<FileLock> lock_;
};

// An empty name asks for the whole module.
KernelModule FindOrCompile(engine::Engine& engine, const ModuleMaker& maker,
                           const std::string& name, const Environment& env) {
  const auto find = [&] {
    const std::optional<Digest> blob = maker.Recorded(name);
    return blob ? maker.Load(*blob) : std::nullopt;
  };
  if (std::optional<KernelModule> stored = find()) return std::move(*stored);
  const CompileLock lock(engine.store(), maker.KeyOf(name));
  if (std::optional<KernelModule> stored = find()) return std::move(*stored);
  const kernels::Unit& unit = maker.unit();
  const auto compiler = toolchain::FindDeviceCompiler(unit.compiler, env);
  if (!compiler) throw NoCompilerError(unit);
  log::Info(fmt::format("torchkiln: compiling {} of {} for {}",
                        name.empty() ? "the kernels" : kernels::ShortKernelName(name), unit.source,
                        maker.arch()));
  return engine.Wait(maker.Compile(*compiler, name.empty() ? Strings{} : Strings{name}));
}

// A fat binary is a header of 16 bytes, which ends with the size of the images that follow it.
void AddImages(std::string& fatbin, std::string_view other) {
  constexpr std::size_t kHeaderBytes = 16;
  fatbin += other.substr(kHeaderBytes);
  const std::uint64_t size = fatbin.size() - kHeaderBytes;
  std::memcpy(fatbin.data() + kHeaderBytes - sizeof size, &size, sizeof size);
}

}  // namespace

KernelModule SupplyKernel(engine::Engine& engine, const kernels::Unit& unit,
                          const std::string& name, const std::vector<int>& gpus,
                          const Environment& env) {
  if (std::ranges::count(unit.kernels, name, &kernels::Instance::name) == 0) {
    throw Error(fmt::format("{} has no kernel {}", unit.source, name));
  }
  // A GPU that it was not built for, such as the display's, may well never be used.
  std::list<ModuleMaker> makers;
  for (const int gpu : gpus) {
    const std::optional<kernels::Target> target = kernels::ChooseTarget(unit, gpu);
    if (target && std::ranges::count(makers, target->arch, &ModuleMaker::arch) == 0) {
      makers.emplace_back(engine, unit, *target);
    }
  }
  if (makers.empty()) throw NoTargetError(unit, gpus.at(0));
  std::vector<KernelModule> modules;
  for (const ModuleMaker& maker : makers)
    modules.push_back(FindOrCompile(engine, maker, name, env));

  // Kernels that must be together on one GPU are registered together for all.
  const bool whole = std::ranges::any_of(modules, &KernelModule::whole);
  KernelModule all;
  auto maker = makers.begin();
  for (KernelModule& module : modules) {
    if (whole && !module.whole) module = FindOrCompile(engine, *maker, "", env);
    if (maker++ == makers.begin()) {
      all = std::move(module);
      continue;
    }
    AddImages(all.fatbin, module.fatbin);
    std::erase_if(all.kernels,
                  [&](auto& kernel) { return std::ranges::count(module.kernels, kernel) == 0; });
  }
  return all;
}

}  // namespace kiln::compile
