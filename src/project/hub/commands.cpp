#include "project/hub/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "project/hub/name_users.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

using toolchain::Present;
using toolchain::Version;

void Append(Strings& argv, const Strings& more) {
  argv.insert(argv.end(), more.begin(), more.end());
}

class CommandWriter {
 public:
  CommandWriter(const Environment& env, const Plan& plan)
      : env_(env), plan_(plan), target_(plan.target) {
    // Metal and XPU have no toolchain here, so their plans show the usual names.
    const char* usual = target_.backend == "xpu" ? "icpx" : "clang++";
    tools_ = target_.tools.value_or(
        toolchain::Toolchain{.host = {.cxx = usual, .cc = usual, .clang = true}});
    if (target_.framework == Framework::kTorch) torch_ = &target_.python.RequireTorch();
  }

  PlannedCommand Compile(const Unit& unit) const {
    const bool shader = unit.language == Language::kMetal;
    const bool converted = tools_.rocm && unit.language == Language::kGpu;
    const fs::path cwd = converted ? plan_.HipDir() : plan_.project.root;
    Strings argv = Driver(unit);
    if (!shader) Append(argv, Definitions());
    if (!shader && MayUseName(unit, argv)) {
      argv.push_back(fmt::format("-D{}_EXTENSION_NAME={}", torch_ != nullptr ? "TORCH" : "TVM_FFI",
                                 plan_.ops_name));
    }
    Append(argv, Includes(unit));
    Append(argv, SectionFlags(unit));
    const fs::path object = plan_.build_dir / (ObjectStem(unit) + (shader ? ".air" : ".o"));
    const bool like_an_option = unit.source.native().find_first_of("-@") == 0;
    Append(argv, {"-c", like_an_option ? "." / unit.source : unit.source, "-o", object});
    return {argv, cwd, {cwd / unit.source}, object};
  }

  PlannedCommand Link(const std::vector<PlannedCommand>& compiles) const {
    PlannedCommand link{.argv = {tools_.host.cxx, "-shared"}, .cwd = plan_.build_dir};
    link.output = plan_.build_dir / (plan_.ops_name + (torch_ != nullptr ? ".abi3.so" : ".so"));
    if (target_.backend == "xpu") link.argv.emplace_back("-fsycl");
    for (const PlannedCommand& compile : compiles) {
      if (compile.output.extension() != ".o") continue;
      link.inputs.push_back(compile.output);
      link.argv.push_back(compile.output.filename());
    }
    Append(link.argv, {"-o", link.output.filename()});
    Append(link.argv, Libraries());
    Append(link.argv, UserFlags("LDFLAGS"));
    return link;
  }

 private:
  Strings UserFlags(const char* variable) const { return ShellSplit(Lookup(env_, variable)); }

  // A flag may define another macro by it, or include a file.
  bool MayUseName(const Unit& unit, const Strings& argv) const {
    const std::string flags = Join(argv, " ") + Join(unit.flags, " ");
    return unit.binding || name_users_.contains(unit.source) || MentionsTheName(flags) ||
           std::ranges::any_of(name_users_, [&](const fs::path& file) {
             return Contains(flags, file.filename().native());
           });
  }

  // Unique and plain, whatever the source is called.
  static std::string ObjectStem(const Unit& unit) {
    std::string stem = unit.source.stem();
    std::erase_if(stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    return fmt::format("{}_{}", stem, HashBytes(unit.source.native()).Hex().substr(0, 8));
  }

  // nvcc warns of a second -std, so ours is left out where the section has its own.
  Strings Standard(const Unit& unit, std::string_view dialect) const {
    const bool own = std::ranges::any_of(unit.flags, [](const std::string& flag) {
      return flag.starts_with("-std") || flag.starts_with("--std");
    });
    if (own) return {};
    const bool modern = torch_ != nullptr && torch_->version >= Version{{2, 12}};
    return {fmt::format("-std={}{}", dialect, modern ? 20 : 17)};
  }

  Strings NvccDriver(const Unit& unit, const toolchain::CudaToolkit& cuda) const {
    Strings argv = {cuda.Nvcc(),
                    "-forward-unknown-to-host-compiler",
                    "-ccbin",
                    tools_.host.cxx,
                    "-O3",
                    "-DNDEBUG",
                    "-DENABLE_FP8",
                    "--expt-relaxed-constexpr",
                    "--expt-extended-lambda",
                    "-Xcompiler=-fPIC"};
    if (!tools_.host.clang) argv.emplace_back("-Xcompiler=-fno-gnu-unique");
    Append(argv, Standard(unit, "c++"));
    Append(argv, toolchain::GencodeFlags(unit.cuda_archs));
    Append(argv, UserFlags("CUDAFLAGS"));
    return argv;
  }

  Strings HipccDriver(const Unit& unit, const toolchain::RocmToolkit& rocm) const {
    Strings argv = {rocm.hipcc,     "-O3",          "-DNDEBUG",          "-fPIC",
                    "-fno-gpu-rdc", "-DHIPBLAS_V2", "-DCUDA_HAS_FP16=1", "-DENABLE_FP8"};
    Append(argv, Standard(unit, "gnu++"));
    for (const std::string& arch : unit.rocm_archs) argv.push_back("--offload-arch=" + arch);
    Append(argv, UserFlags("HIPFLAGS"));
    return argv;
  }

  Strings HostDriver(const Unit& unit) const {
    const bool c = unit.language == Language::kC;
    if (c && tools_.host.cc.empty()) {
      throw InputError(fmt::format("there is no C compiler for {}", unit.source.string()),
                       "name one in CC");
    }
    Strings argv = {c ? tools_.host.cc : tools_.host.cxx, "-O3", "-DNDEBUG", "-fPIC"};
    if (!c) Append(argv, Standard(unit, "gnu++"));
    // Or two loaded kernels would share the statics of inline functions and templates.
    if (!c && !tools_.host.clang) argv.emplace_back("-fno-gnu-unique");
    if (target_.backend == "xpu" && !unit.binding) {
      Append(argv, {"-fsycl", "-fsycl-targets=spir64_gen,spir64"});
    }
    Append(argv, UserFlags(c ? "CFLAGS" : "CXXFLAGS"));
    return argv;
  }

  Strings Driver(const Unit& unit) const {
    if (unit.language == Language::kMetal) return {"metal", "-std=metal4.0", "-O2"};
    if (unit.language == Language::kGpu && tools_.cuda) return NvccDriver(unit, *tools_.cuda);
    if (unit.language == Language::kGpu && tools_.rocm) return HipccDriver(unit, *tools_.rocm);
    return HostDriver(unit);
  }

  Strings SectionFlags(const Unit& unit) const {
    Strings flags = unit.flags;
    if (tools_.cuda && tools_.cuda->version < Version{{12, 8}}) {
      std::erase_if(
          flags, [](const auto& flag) { return Contains(flag, "-static-global-template-stub="); });
    }
    return flags;
  }

  Strings Definitions() const {
    Strings flags = toolchain::FindBackend(target_.backend)->kernel_defines;
    if (torch_ == nullptr) return flags;
    Append(flags, {"-DPy_LIMITED_API=3",
                   fmt::format("-D_GLIBCXX_USE_CXX11_ABI={}", torch_->cxx11_abi ? 1 : 0),
                   "-DUSE_DISTRIBUTED", "-DUSE_C10D_GLOO", "-DUSE_RPC", "-DUSE_TENSORPIPE"});
    if (tools_.cuda) flags.emplace_back("-DUSE_C10D_NCCL");
    if (const Version& abi = target_.stable_abi; !abi.empty()) {
      flags.push_back(
          fmt::format("-DTORCH_TARGET_VERSION={:#x}{:02x}000000000000", abi[0], abi[1]));
    }
    return flags;
  }

  std::vector<fs::path> SystemIncludes() const {
    std::vector<fs::path> folders;
    for (const Dependency& dependency : plan_.dependencies) {
      folders.insert(folders.end(), dependency.include_dirs.begin(), dependency.include_dirs.end());
    }
    if (torch_ != nullptr) {
      for (const fs::path& folder : torch_->IncludeDirs()) folders.push_back(folder);
      folders.push_back(target_.python.include_dir);
    } else {
      folders.push_back(target_.tvm_ffi / "include");
    }
    if (tools_.rocm) folders.push_back(tools_.rocm->root / "include");
    if (tools_.cuda) {
      const fs::path cuda = tools_.cuda->IncludeDir();
      folders.push_back(cuda);
      if (Present(cuda / "cccl")) folders.push_back(cuda / "cccl");
    }
    std::erase(folders, "/usr/include");  // Naming it breaks the C++ library's #include_next.
    return folders;
  }

  Strings Includes(const Unit& unit) const {
    Strings flags;
    for (const std::string& folder : unit.includes)
      flags.push_back("-I" + (folder.empty() ? "." : folder));
    if (unit.language == Language::kMetal) return flags;
    if (Present(plan_.project.root / "csrc")) flags.emplace_back("-Icsrc");
    if (torch_ != nullptr) flags.push_back("-I" + plan_.GeneratedIncludeDir().string());
    for (const fs::path& folder : SystemIncludes()) Append(flags, {"-isystem", folder});
    return flags;
  }

  // No RPATH: importing Torch or tvm-ffi first loads all of these. build.toml has no key for link
  // flags, so kernels get cuBLAS and OpenMP through Torch's libraries, which must stay even where
  // the kernel uses nothing of Torch's own.
  Strings Libraries() const {
    Strings flags = {"-Wl,--no-as-needed"};
    if (torch_ == nullptr) {
      Append(flags, {"-L" + (target_.tvm_ffi / "lib").string(), "-ltvm_ffi"});
    } else {
      Append(flags, {"-L" + torch_->LibraryDir().string(), "-ltorch", "-ltorch_cpu", "-lc10"});
      if (tools_.cuda) Append(flags, {"-ltorch_cuda", "-lc10_cuda"});
      if (tools_.rocm && !torch_->hip.empty()) Append(flags, {"-ltorch_hip", "-lc10_hip"});
    }
    flags.emplace_back("-Wl,--as-needed");
    if (tools_.cuda) Append(flags, {"-L" + tools_.cuda->LibraryDir().string(), "-lcudart"});
    if (tools_.rocm) Append(flags, {"-L" + (tools_.rocm->root / "lib").string(), "-lamdhip64"});
    return flags;
  }

  const Environment& env_;
  const Plan& plan_;
  const Target& target_;
  const std::set<fs::path> name_users_ = FilesThatMayUseTheName(plan_.project);
  toolchain::Toolchain tools_;
  const toolchain::Torch* torch_ = nullptr;  // Null for tvm-ffi.
};

}  // namespace

void AddCommands(const Environment& env, Plan& plan) {
  const CommandWriter writer(env, plan);
  for (const Unit& unit : plan.units.units) plan.compiles.push_back(writer.Compile(unit));
  plan.link = writer.Link(plan.compiles);
}

}  // namespace kiln::project::hub
