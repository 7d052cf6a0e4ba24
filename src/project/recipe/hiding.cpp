#include "project/recipe/hiding.h"

#include <glob.h>

#include <algorithm>
#include <set>

#include "project/recipe/variables.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Present;
using toolchain::Resolved;

// How build systems find one kind of installation. Each field is a list of words.
struct Stack {
  const char* programs;
  const char* roots;      // Variables that name an installation.
  const char* variables;  // Others that lead to it.
  const char* folders;    // Patterns of the usual installations.
  const char* details;    // Patterns of its folders and files inside shared prefixes.
};

constexpr Stack kCuda = {
    "nvcc",
    "CUDA_HOME CUDA_PATH CUDA_ROOT CUDAToolkit_ROOT CUDA_TOOLKIT_ROOT CUDA_TOOLKIT_ROOT_DIR",
    "CUDACXX CUDA_BIN_PATH CUDA_NVCC_EXECUTABLE NVCC PYTORCH_NVCC",
    "/usr/local/cuda* /opt/cuda* /usr/lib/cuda /usr/lib/nvidia-cuda-toolkit", ""};
constexpr Stack kRocm = {
    "hipcc hipconfig", "ROCM_PATH ROCM_HOME ROCM_ROOT HIP_PATH", "HIPCXX HIP_CLANG_PATH",
    "/opt/rocm*",
    "/usr/include/hip /usr/lib*/cmake/hip* /usr/lib/*/cmake/hip* /usr/lib/*/cmake/roc*"};
constexpr Stack kMpi = {
    "mpicc mpicxx mpic++ mpiCC mpifort mpif90 mpif77 mpiexec mpirun mpiicx mpiicpx",
    "MPI_HOME MPI_ROOT MPI_DIR I_MPI_ROOT", "MPICC MPICXX",
    "/usr/lib64/openmpi /usr/lib64/mpich /opt/intel/oneapi/mpi /opt/amazon/openmpi* /opt/hpcx/ompi",
    "/usr/lib/*/openmpi/include /usr/include/*/mpich /usr/lib/*/pkgconfig/ompi*.pc "
    "/usr/lib/*/pkgconfig/mpich.pc"};

// The compiler is apart from the rest, since recipes take CUDA's headers and libraries without it.
enum class Use { kNone, kLibraries, kCompiler };

std::vector<fs::path> Matches(const char* patterns) {
  std::vector<fs::path> paths;
  for (const std::string& pattern : SplitAny(patterns)) {
    glob_t found{};
    if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
      paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
  }
  return paths;
}

class Hider {
 public:
  Hider(const RecipeBuild& build, const Node& node, Environment& env)
      : build_(build),
        machine_(build.machine),
        env_(env),
        propagated_(InputSettings::Of(node, build).propagated) {
    const toolchain::Toolchain& tools = machine_.tools;
    for (const fs::path& path :
         {tools.python.prefix, tools.python.base_prefix, tools.host.cxx, fs::path("/usr/bin"),
          fs::path("/usr/local/bin"), build.context.store.root(),
          fs::path(Lookup(machine_.env, "HOME"))}) {
      kept_.push_back(Resolved(path));
    }
    for (const fs::path& prefix : propagated_) kept_.push_back(Resolved(prefix));
    for (const Node* other : build.recipe.graph.Closure({node.id})) {
      text_ += other->AllText();
      if (other->kind == Node::kInput) inputs_.push_back(other);
      const auto found = build.inputs.found.find(other->id);
      if (found != build.inputs.found.end()) kept_.push_back(Resolved(found->second.prefix));
    }
  }

  void Hide() {
    const auto& cuda = machine_.cuda;
    const auto& rocm = machine_.rocm;
    const Use cuda_use = UseOf("cudaPackages", toolchain::Backend::kCuda, &toolchain::Torch::cuda);
    if (cuda_use != Use::kCompiler) {
      HideStack(kCuda, cuda_use, cuda ? cuda->installed : fs::path());
    } else if (cuda && Present(cuda->installed /
                               "bin/nvcc.profile")) {  // Not a script that starts another.
      HideOtherToolkits(cuda->installed);
    }
    const Use rocm_use = UseOf("rocmPackages", toolchain::Backend::kRocm, &toolchain::Torch::hip);
    if (rocm_use != Use::kCompiler) HideStack(kRocm, rocm_use, rocm ? rocm->root : fs::path());
    if (!Takes("mpi") && !Takes("mpi4py")) HideStack(kMpi, Use::kNone, {});
    CleanSearchPaths();
  }

  void Confine(engine::Confinement& confinement) const {
    std::erase_if(confinement.readable, [&](const fs::path& path) { return IsHidden(path); });
    confinement.hidden.insert(confinement.hidden.end(), folders_.begin(), folders_.end());
    // No one may read it, so that CMake and `which` pass over it.
    const fs::path mask = build_.folder() / "unreadable";
    if (!Present(mask)) WriteFileAtomically(mask, "");
    fs::permissions(mask, fs::perms::none);
    for (const fs::path& file : files_) confinement.replaced[Resolved(file)] = mask;
  }

 private:
  bool Takes(const std::string& name) const {
    return std::ranges::count(inputs_, name, &Node::name) > 0;
  }

  Use UseOf(const std::string& scope, toolchain::Backend backend,
            toolchain::Version toolchain::Torch::*built_with) const {
    Use use = machine_.tools.backend == backend ? Use::kLibraries : Use::kNone;
    const char* compiler = backend == toolchain::Backend::kCuda ? "nvcc" : "hipcc";
    for (const fs::path& prefix : propagated_) {
      if (Present(prefix / "bin" / compiler)) return Use::kCompiler;
    }
    for (const Node* input : inputs_) {
      const auto& torch = machine_.tools.python.torch;
      if (input->name == "torch" && torch && !((*torch).*built_with).empty()) {
        // Its CMake files insist on the compiler, and its output `cxxdev` is there to bring that.
        const bool compiles = machine_.tools.backend == backend ||
                              Contains(text_, Marker{input->id, "cxxdev"}.Text());
        use = std::max(use, compiles ? Use::kCompiler : Use::kLibraries);
      } else if (input->scope == scope) {
        const FoundInput::Origin origin = build_.inputs.found.at(input->id).origin;
        const bool whole =
            origin == FoundInput::kRocm || (origin == FoundInput::kCuda && build_.UsesNvcc());
        const Package* package = build_.catalog.Find(scope, input->name);
        const bool is_compiler = package != nullptr && package->program == compiler;
        use = std::max(use, whole || is_compiler ? Use::kCompiler : Use::kLibraries);
      }
    }
    return use;
  }

  bool IsHidden(const fs::path& path) const {
    const fs::path real = Resolved(path);
    return std::ranges::any_of(folders_,
                               [&](const fs::path& folder) { return IsWithin(real, folder); });
  }

  // Unless something lies in it that the build needs.
  void HideFolder(const fs::path& folder) {
    const fs::path real = Resolved(folder);
    std::error_code error;
    if (!folder.is_absolute() || !fs::is_directory(real, error)) return;
    if (std::ranges::none_of(kept_, [&](const fs::path& kept) { return IsWithin(kept, real); })) {
      folders_.insert(real);
    }
  }

  void HideStack(const Stack& stack, Use use, const fs::path& chosen) {
    Strings variables = SplitAny(stack.roots);
    std::vector<fs::path> roots = Matches(stack.folders);
    for (const std::string& name : variables) roots.emplace_back(Lookup(machine_.env, name));
    roots.push_back(chosen);
    std::erase_if(roots, [](const fs::path& root) { return !root.is_absolute(); });
    for (const std::string& name : SplitAny(stack.variables)) variables.push_back(name);
    const auto given = [&](const std::string& name) { return machine_.overrides.contains(name); };
    if (std::ranges::any_of(variables, given)) return;  // The user has made it an input.

    for (const std::string& name : variables) env_.erase(name);
    for (const std::string& name : SplitAny(stack.programs)) {
      for (const fs::path& program : toolchain::RealProgramsOnPath(name, env_))
        files_.insert(program);
      for (const fs::path& root : roots) {
        if (Present(root / "bin" / name)) files_.insert(root / "bin" / name);
      }
    }
    if (use != Use::kNone) return;
    for (const fs::path& root : roots) HideFolder(root);
    for (const fs::path& path : Matches(stack.details)) {
      if (fs::is_regular_file(path)) files_.insert(path);
      HideFolder(path);
    }
  }

  // Or a part that the chosen toolkit lacks would be taken from another version.
  void HideOtherToolkits(const fs::path& chosen) {
    kept_.push_back(Resolved(chosen / "bin/nvcc"));
    for (const fs::path& folder : Matches(kCuda.folders)) HideFolder(folder);
  }

  void CleanSearchPaths() {
    Strings emptied;  // An empty one would name the working folder.
    for (auto& [name, value] : env_) {
      if (!name.ends_with("PATH") || machine_.overrides.contains(name)) continue;
      Strings entries = Split(value, ':');
      std::erase_if(entries, [&](const std::string& entry) {
        return entry.starts_with('/') && IsHidden(entry);
      });
      value = Join(entries, ":");
      if (entries.empty()) emptied.push_back(name);
    }
    for (const std::string& name : emptied) env_.erase(name);
    // For bash, whose `command -v` would name even a file that cannot be run: see setup.sh.
    env_["TORCHKILN_HIDDEN_PROGRAMS"] = Join(Strings(files_.begin(), files_.end()), ":");
  }

  const RecipeBuild& build_;
  const Machine& machine_;
  Environment& env_;
  std::vector<fs::path> propagated_;
  std::vector<const Node*> inputs_;  // Of the derivation, and of those that it builds on.
  std::string text_;
  std::vector<fs::path> kept_;
  std::set<fs::path> folders_;
  std::set<fs::path> files_;
};

}  // namespace

void HideWhatIsNoInput(const RecipeBuild& build, const Node& node, Environment& env,
                       std::optional<engine::Confinement>& confinement) {
  Hider hider(build, node, env);
  hider.Hide();
  if (confinement) hider.Confine(*confinement);
}

}  // namespace kiln::project::recipe
