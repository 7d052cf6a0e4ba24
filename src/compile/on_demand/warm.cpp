#include "compile/on_demand/warm.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

namespace kiln::compile {
namespace {

// Each run of cicc reads the whole text and instantiates the templates that kernels have in common,
// so kernels go in batches: as large as leave every core some, but small enough for its memory.
constexpr std::size_t kLargestBatch = 64;

struct Shortfall {
  ModuleMaker maker;
  Strings kernels;
};

class Warmer {
 public:
  Warmer(engine::Engine& engine, const WarmPlan& plan) : engine_(engine), plan_(plan) {}

  void Survey(const kernels::Unit& unit) {
    if (std::ranges::all_of(unit.kernels, &kernels::Instance::ready)) return;
    for (const int gpu : plan_.gpus) {
      const std::optional<kernels::Target> target = kernels::ChooseTarget(unit, gpu);
      if (!target) {
        NoteUncovered(unit, gpu);
        continue;
      }
      const ModuleMaker maker(engine_, unit, *target);
      if (!surveyed_.insert(maker.KeyOf("")).second) continue;
      Shortfall& shortfall = shortfalls_.emplace_back(Shortfall{maker});
      for (const kernels::Instance& kernel : unit.kernels) {
        if (kernel.ready || IsStored(maker, kernel.name)) continue;
        const bool wanted = !plan_.listed || plan_.listed->contains(kernel.name);
        if (wanted) shortfall.kernels.push_back(kernel.name);
      }
    }
  }

  Warmed Run() {
    std::size_t total = 0;
    for (const Shortfall& shortfall : shortfalls_) total += shortfall.kernels.size();
    const std::size_t most =
        std::clamp<std::size_t>((total + engine_.jobs() - 1) / engine_.jobs(), 1, kLargestBatch);
    engine::Needs batches;
    for (const auto& [maker, kernels] : shortfalls_) {
      if (kernels.empty()) continue;
      const toolchain::DeviceCompiler compiler = plan_.compiler_for(maker.unit());
      const std::size_t count = (kernels.size() + most - 1) / most;
      for (std::size_t i = 0; i < count; ++i) {
        const Strings batch(kernels.begin() + kernels.size() * i / count,
                            kernels.begin() + kernels.size() * (i + 1) / count);
        batches.push_back(engine::Limited(
            [this, &maker = maker, compiler, batch] { return Compile(maker, compiler, batch); },
            {3, 5.0 + static_cast<double>(batch.size())}));
      }
    }
    engine_.WaitForAll(batches);
    sound_blobs_.clear();
    for (const auto& [maker, kernels] : shortfalls_) {
      for (const kernels::Instance& kernel : maker.unit().kernels) {
        if (kernel.ready || IsStored(maker, kernel.name)) continue;
        warmed_.waiting.insert(kernel.name);
        if (warmed_.failures.empty() && std::ranges::count(kernels, kernel.name) != 0) {
          warmed_.failures.emplace_back(
              "the store " + engine_.store().root().string() + " did not keep the kernels",
              "make room in it, or raise TORCHKILN_CACHE_SIZE");
        }
      }
    }
    return std::move(warmed_);
  }

 private:
  bool IsStored(const ModuleMaker& maker, const std::string& name) {
    const std::optional<Digest> blob = maker.Recorded(name);
    if (blob && !sound_blobs_.contains(*blob)) sound_blobs_[*blob] = maker.Load(*blob).has_value();
    return blob && sound_blobs_[*blob];
  }

  // A project may keep some of its sources for other GPUs.
  void NoteUncovered(const kernels::Unit& unit, int gpu) {
    for (const kernels::Instance& kernel : unit.kernels) {
      if (!kernel.ready) warmed_.waiting.insert(kernel.name);
    }
    warmed_.uncovered.push_back(NoTargetError(unit, gpu));
  }

  // A batch that fails is halved until the kernels at fault are alone.
  engine::Task<bool> Compile(const ModuleMaker& maker, const toolchain::DeviceCompiler& compiler,
                             const Strings& batch) {
    const engine::Task<bool> done =
        engine::Then({maker.Compile(compiler, batch)}, [] { return true; });
    return engine::Catch<Error>(done, [this, &maker, compiler, batch](const Error& error) {
      const std::lock_guard lock(mutex_);
      constexpr std::size_t kMostFailures = 10;
      if (batch.size() == 1) warmed_.failures.push_back(error);
      if (batch.size() == 1 || warmed_.failures.size() >= kMostFailures) return engine::Ready(true);
      const auto middle = batch.begin() + batch.size() / 2;
      return engine::Then({Compile(maker, compiler, {batch.begin(), middle}),
                           Compile(maker, compiler, {middle, batch.end()})},
                          [] { return true; });
    });
  }

  engine::Engine& engine_;
  const WarmPlan& plan_;
  std::set<Digest> surveyed_;
  std::list<Shortfall> shortfalls_;
  std::map<Digest, bool> sound_blobs_;
  std::mutex mutex_;  // For the failures.
  Warmed warmed_;
};

}  // namespace

Warmed WarmKernels(engine::Engine& engine, const std::vector<kernels::Unit>& units,
                   const WarmPlan& plan) {
  Warmer warmer(engine, plan);
  for (const kernels::Unit& unit : units) warmer.Survey(unit);
  return warmer.Run();
}

}  // namespace kiln::compile
