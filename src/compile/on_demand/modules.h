#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "engine/engine.h"
#include "kernels/unit.h"
#include "toolchain/device_compiler.h"

// Compiles the waiting kernels of a unit, and keeps their code in the store.
//
// Table "kernel-1": under a key of the unit's text, options and compiler, the target and the
// kernel's name, the hex digest of a blob. That is packed fields: "whole" or "part", the fat
// binary, and the names of its kernels.
namespace kiln::compile {

struct KernelModule {
  // It has all the instances of its source, because some share state (kernels/shared_state.h).
  bool whole = false;
  std::string fatbin;
  Strings kernels;
};

// One unit, for one target. The unit must outlive this, and this its nodes.
class ModuleMaker {
 public:
  ModuleMaker(engine::Engine& engine, const kernels::Unit& unit, kernels::Target target);

  const kernels::Unit& unit() const { return unit_; }
  const std::string& arch() const { return target_.arch; }
  // An empty name stands for the whole module.
  Digest KeyOf(const std::string& kernel) const;
  // The blob that the store names for the kernel, which may be missing or damaged.
  std::optional<Digest> Recorded(const std::string& kernel) const;
  std::optional<KernelModule> Load(const Digest& blob) const;

  // A module with these kernels, or the whole one if there are none. It is entered in the store.
  // The task throws Error, with the compiler's messages.
  engine::Task<KernelModule> Compile(const toolchain::DeviceCompiler& compiler,
                                     const Strings& names) const;

 private:
  engine::Task<KernelModule> Assemble(const toolchain::DeviceCompiler& compiler,
                                      const std::string& ptx, KernelModule module) const;
  engine::Step StepOf(const std::string& kind, const std::vector<fs::path>& tool,
                      const Strings& arguments, engine::Files inputs, const std::string& output,
                      std::size_t kernels) const;
  void Save(const KernelModule& module) const;
  [[noreturn]] void Fail(const Strings& names, const engine::StepResult& result) const;

  engine::Engine& engine_;
  const kernels::Unit& unit_;
  const kernels::Target target_;
  const Hasher key_;
};

// For when FindDeviceCompiler finds none.
Error NoCompilerError(const kernels::Unit& unit);
// For when ChooseTarget finds none.
Error NoTargetError(const kernels::Unit& unit, int gpu);

}  // namespace kiln::compile
