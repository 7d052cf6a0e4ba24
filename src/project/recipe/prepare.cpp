// A recipe says which CUDA and Python it takes only by refusing the others, and which inputs it
// needs depends on both. So it is evaluated more than once. For PyTorch 2.5.1 on a machine with
// CUDA 13:
//
//   13.0  "Unsupported CUDA version"
//   12.9  accepted, but past the catalog's limit for this release; so are 12.8 and 12.6
//   12.4  accepted; the toolkit and a dozen other inputs are missing, and get installed
//   12.4  once more, with the real toolchain and the versions of those inputs

#include "project/recipe/prepare.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "nix/evaluator.h"
#include "project/recipe/kernel_arguments.h"
#include "project/recipe/pinned_files.h"
#include "project/recipe/provide.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Backend;
using toolchain::NotFetched;
using toolchain::Version;

// Those that Torch has been released for, in the order in which they are tried.
constexpr const char* kCudaChoices = "13.0 12.9 12.8 12.6 12.4 12.1 11.8 11.7";
constexpr const char* kPythonChoices = "3.13 3.12 3.11 3.10 3.14 3.9 3.8";

bool TakesItsPython(const Recipe& recipe, const Machine& machine) {
  return !recipe.disabled && recipe.facts.LimitOf("python").Admits(machine.tools.python.version);
}

bool TakesItsCuda(const Recipe& recipe, const Machine& machine) {
  return recipe.broken.size() == (recipe.disabled ? 1 : 0) &&
         recipe.facts.LimitOf("cuda").Admits(machine.cuda_version.MajorMinor());
}

bool FitsTorch(const Recipe& recipe, const Machine& machine) {
  const auto& torch = machine.tools.python.torch;
  return !recipe.Uses("torch") || !torch || torch->cuda.empty() ||
         torch->cuda[0] == machine.cuda_version[0];
}

// What `build` would otherwise pass over in silence.
void RefuseAnotherMachine(const BuildOptions& options, const Machine& machine) {
  if (machine.system != machine.tools.python.machine + "-linux") {
    throw InputError(fmt::format("--system: cannot build for {} here", machine.system),
                     "`torchkiln plan` takes it");
  }
  if (!options.rocm_version.empty() &&
      (!machine.rocm || machine.rocm->version.MajorMinor() != machine.rocm_version.MajorMinor())) {
    throw InputError(fmt::format("--rocm: ROCm {} is not installed", options.rocm_version),
                     "set ROCM_PATH to one of that version; `torchkiln plan` takes any");
  }
}

class Preparer {
 public:
  Preparer(const Context& context, bool building)
      : context_(context),
        options_(context.options),
        building_(building),
        file_(FindRecipeFile(options_.source)),
        files_(context, building),
        catalog_(Catalog::Load(file_.parent_path(), context.env)),
        machine_(Machine::Survey(context)) {}

  PreparedRecipe Prepare() {
    if (building_) RefuseAnotherMachine(options_, machine_);
    ChooseCuda();
    const Version python = ChoosePython();
    inputs_ = Inputs::Find(recipe_, machine_, catalog_);
    if (building_) RequireBuildable();
    try {
      if (options_.recipe.system.empty() || building_) Provide(python);
    } catch (const NotFetched& error) {
      if (building_) ThrowNotFetched(error);
    }
    if (building_) RequireWhole();
    if (machine_.obstacle && !NeedsToolkit()) {
      log::Warn(fmt::format("this machine could not build it: {}", machine_.obstacle->what()),
                machine_.obstacle->hint());
    }
    for (const std::string& warning : inputs_.warnings) log::Warn(warning);
    return {std::move(catalog_), std::move(machine_), std::move(recipe_), std::move(inputs_)};
  }

 private:
  Recipe EvaluateFor(const Machine& machine) {
    const Surroundings surroundings{
        .sibling = [&](const RecipeFacts& facts,
                       const fs::path& name) { return files_.Sibling(facts, name); },
        .kernel_arguments =
            [&](const fs::path& folder) {
              return KernelArguments(folder, context_.store, context_.env);
            }};
    Recipe recipe = Evaluate(file_, machine, catalog_, options_.recipe, surroundings);
    recipe.unfetched = files_.failures();
    return recipe;
  }

  // Takes `candidate` if the recipe evaluates for it and `accepts` holds.
  bool Try(const Machine& candidate, bool (*accepts)(const Recipe&, const Machine&)) {
    try {
      Recipe recipe = EvaluateFor(candidate);
      if (!accepts(recipe, candidate)) return false;
      recipe_ = std::move(recipe);
      machine_ = candidate;
      return true;
    } catch (const nix::Thrown&) {
      return false;
    }
  }

  void ChooseCuda() {
    const auto accepts = [](const Recipe& recipe, const Machine& machine) {
      return TakesItsCuda(recipe, machine) && FitsTorch(recipe, machine);
    };
    // A matrix has chosen for its cell.
    const bool free = machine_.tools.backend == Backend::kCuda && options_.cuda_version.empty() &&
                      options_.recipe.system.empty() && context_.provisioner == nullptr;
    if (free) {
      if (Try(machine_, accepts)) return;
      const Version own = machine_.cuda_version.MajorMinor();
      Strings choices = SplitAny(kCudaChoices);
      const auto& torch = machine_.tools.python.torch;
      if (torch && !torch->cuda.empty())
        choices.insert(choices.begin(), torch->cuda.MajorMinor().Text());
      for (const std::string& choice : choices) {
        if (!Try(machine_.WithCuda(Version::Leading(choice)), accepts)) continue;
        return log::Note(
            fmt::format("{} cannot be built with CUDA {}, so using {} (choose with --cuda)",
                        recipe_.Root().name, own.Text(), choice));
      }
    }
    recipe_ = EvaluateFor(machine_);
    if (machine_.tools.backend == Backend::kCuda)
      WarnOfLimit("cuda", machine_.cuda_version.MajorMinor());
  }

  // The version that has to be installed, if any.
  Version ChoosePython() {
    if (TakesItsPython(recipe_, machine_)) return {};
    const Version own = machine_.tools.python.version;
    for (const std::string& choice :
         SplitAny(options_.toolchain.python.empty() ? kPythonChoices : "")) {
      if (!Try(machine_.WithPython(Version::Leading(choice)), TakesItsPython)) continue;
      log::Note(fmt::format("{} cannot be built with Python {}, so using {} (choose with --python)",
                            recipe_.Root().name, own.MajorMinor().Text(), choice));
      return Version::Leading(choice);
    }
    WarnOfLimit("python", own);
    return {};
  }

  void WarnOfLimit(const std::string& name, const Version& version) const {
    const VersionLimit limit = recipe_.facts.LimitOf(name);
    if (limit.Admits(version) || !recipe_.broken.empty()) return;
    log::Warn(fmt::format("{} needs {}{}, and this is {}", recipe_.Root().name, name, limit.Text(),
                          version.Text()),
              fmt::format("without --{}, one that it takes is installed", name));
  }

  bool NeedsToolkit() const { return machine_.tools.backend == Backend::kCuda && !machine_.cuda; }

  void RequireBuildable() const {
    const std::string& name = recipe_.Root().name;
    if (recipe_.cuda_and_rocm) {
      throw InputError(fmt::format("cannot build {}: CUDA and ROCm are mutually exclusive", name),
                       "choose one with --backend, and leave cudaSupport and rocmSupport to it");
    }
    if (!recipe_.broken.empty()) {
      throw InputError(fmt::format("the recipe says that {} is broken here:\n  {}", name,
                                   Join(recipe_.broken, "\n  ")),
                       "try another --backend, --arg, --cuda or --python; without the last two, "
                       "versions that it takes are chosen");
    }
    if (NeedsToolkit() && !FitsTorch(recipe_, machine_)) {
      throw InputError(fmt::format("--cuda: {} links Torch, which is not built for CUDA {}", name,
                                   machine_.cuda_version.Text()),
                       "add --torch VERSION for a Torch that is, or leave --cuda out");
    }
    if (const std::string list = inputs_.ListMissing(false); !list.empty()) {
      throw InputError(fmt::format("{} needs what is missing here:\n{}", name, list),
                       "these cannot be installed for you; supply them and run it again");
    }
  }

  [[noreturn]] void ThrowNotFetched(const NotFetched& error) const {
    const std::string list = inputs_.ListMissing(true);
    if (list.empty()) throw NotFetched(error.what(), error.hint());
    throw NotFetched(
        fmt::format("{} needs what is missing here, and {} forbids installing it:\n{}",
                    recipe_.Root().name, options_.offline ? "--offline" : "--locked", list),
        fmt::format("{}; {}", error.what(), error.hint()));
  }

  void RequireWhole() const {
    if (machine_.obstacle) throw InputError(*machine_.obstacle);
    RequireBuildable();  // The real versions may be others than those that were tried.
    if (inputs_.missing.empty()) return;
    throw InputError(fmt::format("what was installed for {} does not have these:\n{}",
                                 recipe_.Root().name, inputs_.ListMissing(true)),
                     "supply them, or correct their entries in torchkiln-packages.toml");
  }

  void LookAgain() {
    machine_.selection.links_torch = recipe_.Uses("torch");
    machine_.Refresh(context_);
    recipe_ = EvaluateFor(machine_);
    inputs_ = Inputs::Find(recipe_, machine_, catalog_);
  }

  void Provide(const Version& python) {
    if (!python.empty()) {
      ProvidePython(context_, python, recipe_.Uses("torch"), building_, machine_);
      LookAgain();
    } else if (building_ && !machine_.checked && !NeedsToolkit()) {
      LookAgain();
    }
    if (building_ && machine_.obstacle && !NeedsToolkit()) throw InputError(*machine_.obstacle);
    if (std::ranges::any_of(inputs_.missing, &Missing::installable)) {
      ProvideInputs(context_, catalog_, inputs_, building_, machine_);
      LookAgain();
    }
    if (building_ && ChecksAbi()) UsePortableCompiler();
  }

  // The check wants older symbols than a current distribution's compiler gives.
  bool ChecksAbi() const {
    return recipe_.Uses("kernel-abi-check") && !recipe_.Root().AttrText("doAbiCheck").empty() &&
           Lookup(context_.env, "CXX").empty();
  }

  void UsePortableCompiler() {
    try {
      ProvidePortableCompiler(context_, machine_);
    } catch (const InputError& error) {
      return log::Warn(
          fmt::format("doAbiCheck is on, but the portable compiler is not to be had: {}",
                      error.what()),
          "going on with this machine's, which may not pass the check");
    }
    LookAgain();
  }

  const Context& context_;
  const BuildOptions& options_;
  const bool building_;
  const fs::path file_;
  PinnedFiles files_;
  Catalog catalog_;
  Machine machine_;
  Recipe recipe_;
  Inputs inputs_;
};

}  // namespace

PreparedRecipe PreparedRecipe::ForBuild(const Context& context) {
  return Preparer(context, true).Prepare();
}

PreparedRecipe PreparedRecipe::ForPlan(const Context& context) {
  return Preparer(context, false).Prepare();
}

}  // namespace kiln::project::recipe
