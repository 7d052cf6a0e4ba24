#include "compile/drivers/parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/log.h"
#include "compile/drivers/embedded_fatbin.h"
#include "compile/drivers/nvcc_steps.h"
#include "kernels/partition.h"
#include "kernels/ptx.h"
#include "kernels/stub.h"

namespace kiln::compile {
namespace {

using kernels::Instances;

// Some of the plan's files, as one part has them.
struct PartFiles {
  engine::Files files;
  std::string diagnostics;
  std::string why_whole;
  kernels::DynamicShared shared;  // Of PTX.
};

Task<PartFiles> Failed(std::string why) {
  return engine::Ready(PartFiles{.why_whole = std::move(why)});
}

std::set<kernels::KernelId> IdsOf(const Instances& instances) {
  std::set<kernels::KernelId> ids;
  for (const auto& [name, id] : instances) ids.insert(id);
  return ids;
}

Strings NamesOf(const Instances& instances) {
  Strings names;
  for (const auto& [name, id] : instances) names.push_back(name);
  return names;
}

PartFiles Combine(const std::vector<Task<PartFiles>>& tasks) {
  PartFiles all;
  for (const Task<PartFiles>& task : tasks) {
    all.files.insert(task->files.begin(), task->files.end());
    all.diagnostics += task->diagnostics;
    if (all.why_whole.empty()) all.why_whole = task->why_whole;
    if (task->shared.alignment > all.shared.alignment) all.shared = task->shared;
  }
  return all;
}

// Every part's cicc repeats the warnings about all that is no kernel. Each ends with a blank line.
std::string WithoutRepeats(std::string_view diagnostics) {
  std::set<std::string_view> seen;
  std::string kept;
  while (!diagnostics.empty()) {
    const std::string_view message =
        diagnostics.substr(0, std::min(diagnostics.find("\n\n"), diagnostics.size()) + 2);
    if (seen.insert(message).second) kept += message;
    diagnostics.remove_prefix(message.size());
  }
  return kept;
}

class Splitter {
 public:
  Splitter(Job& job, const NvccPlan& plan, const engine::Files& texts, Pruning pruning,
           std::set<std::string> templates)
      : job_(job),
        plan_(plan),
        pruning_(pruning),
        source_(job, plan, texts, pruning),
        templates_(std::move(templates)) {}

  Task<Substitutes> Nodes() {
    return source_.List({}, [this] { return AfterListing(); });
  }

 private:
  Task<Substitutes> AfterListing() {
    all_ = kernels::Placeholders(source_.listing()->outputs.at(kernels::kUnitPtx).Read());
    groups_ = kernels::GroupByTemplate(all_, templates_);
    if (groups_.empty()) return source_.LeaveWhole("it has too few kernels for parts");
    std::set<kernels::KernelId> samples;
    for (const Instances& group : groups_) samples.insert(group.begin()->second);
    const Task<engine::StepResult> sampled = source_.Cicc(source_.stub_stage(), samples, "samples");
    return engine::Finally({sampled}, [this, sampled] {
      if (!sampled.ok()) return source_.LeaveWhole("cicc rejects one of its kernels");
      const auto bound =
          kernels::KernelsThatNeedNeighbours(sampled->outputs.at(kernels::kUnitPtx).Read());
      std::erase_if(groups_,
                    [&](const Instances& group) { return bound.contains(group.begin()->first); });
      return groups_.empty() ? source_.LeaveWhole(kWhyBound) : Split();
    });
  }

  Task<Substitutes> Split() {
    parts_ = kernels::Partition(groups_, source_.cicc_stages().size());
    Instances rest = all_;
    std::vector<Strings> names;
    for (const Instances& part : parts_) {
      names.push_back(NamesOf(part));
      for (const auto& [name, id] : part) rest.erase(name);
    }
    const auto stub =
        kernels::RegisterInParts(source_.listing()->outputs.at(GuardedSource::kStub).Read(), names);
    if (!stub) return source_.LeaveWhole("this nvcc's kernel stubs are not understood");
    log::Detail(fmt::format("{}: {} of its {} kernels are compiled in {} parts", job_.subject,
                            all_.size() - rest.size(), all_.size(), parts_.size()));
    parts_.insert(parts_.begin(), std::move(rest));

    for (const Stage* cicc : source_.cicc_stages()) {
      for (std::size_t part = 0; part < parts_.size(); ++part)
        ptx_[cicc].push_back(CiccNodes(*cicc, part));
    }
    std::vector<Task<PartFiles>> fatbins;
    fatbins.reserve(parts_.size());
    for (std::size_t part = 0; part < parts_.size(); ++part) fatbins.push_back(PartNodes(part));
    Substitutes substitutes{.files = source_.HostTextWithoutInstances(), .has_gpu_code = true};
    substitutes.files[source_.StubName()] = job_.OnDisk(*stub);
    substitutes.section = engine::Then({fatbins.begin(), fatbins.end()},
                                       [this, fatbins] { return Concatenate(fatbins); });
    return engine::Ready(std::move(substitutes));
  }

  // The plan's stages from cicc to fatbinary.
  Task<PartFiles> PartNodes(std::size_t part) {
    std::vector<std::pair<const Stage*, Task<PartFiles>>> stages;
    for (const Stage* cicc : source_.cicc_stages())
      stages.emplace_back(cicc, PtxNodes(*cicc, part));
    for (const Stage& stage : plan_.stages) {
      if (stage.tool != Stage::kPtxas && stage.tool != Stage::kFatbinary) continue;
      std::vector<Task<PartFiles>> suppliers;
      for (const auto& [earlier, task] : stages) {
        if (earlier->Feeds(stage)) suppliers.push_back(task);
      }
      stages.emplace_back(&stage, engine::Then(
                                      {suppliers.begin(), suppliers.end()},
                                      [this, &stage, part, suppliers] {
                                        return ToolNodes(stage, part, Combine(suppliers));
                                      },
                                      EstimateTool(job_, stage, pruning_)));
    }
    std::vector<Task<PartFiles>> tasks;
    for (const auto& [stage, task] : stages) tasks.push_back(task);
    return engine::Then({tasks.begin(), tasks.end()}, [tasks] {
      PartFiles all = Combine(tasks);
      all.files = tasks.back()->files;
      return all;
    });
  }

  // It waits for the other parts, for their dynamic shared memory.
  Task<PartFiles> PtxNodes(const Stage& stage, std::size_t part) {
    const std::vector<Task<PartFiles>>& all = ptx_.at(&stage);
    return engine::Then({all.begin(), all.end()}, [this, &all, part] {
      const PartFiles module = Combine(all);
      if (!module.why_whole.empty()) return Failed(module.why_whole);
      PartFiles own = *all[part];
      if (own.shared.alignment == module.shared.alignment) return all[part];
      engine::Content& ptx = own.files.begin()->second;
      ptx = job_.OnDisk(kernels::Declaring(ptx.Read(), module.shared));
      return engine::Ready(std::move(own));
    });
  }

  Task<PartFiles> CiccNodes(const Stage& stage, std::size_t part) {
    if (parts_[part].empty()) {
      const std::string listed =
          kernels::WithoutPlaceholders(source_.listing()->outputs.at(kernels::kUnitPtx).Read());
      if (const std::string empty = kernels::RetargetEmptyPtx(listed, stage.arch); !empty.empty()) {
        return engine::Ready(
            PartFiles{{{GuardedSource::PtxName(stage), engine::Content::Of(empty)}}});
      }
    }
    const Task<engine::StepResult> ran =
        source_.Cicc(stage, IdsOf(parts_[part]), fmt::format("part {}", part));
    return engine::Finally({ran}, [this, &stage, part, ran] {
      if (!ran.ok()) return Failed("cicc rejects one of its kernels");
      const std::string ptx = ran->outputs.at(kernels::kUnitPtx).Read();
      Strings compiled = kernels::CompiledKernels(ptx);
      std::ranges::sort(compiled);
      if (compiled != NamesOf(parts_[part]) ||
          compiled.size() + kernels::Placeholders(ptx).size() != all_.size()) {
        return Failed("its kernels differ for " + stage.arch);
      }
      if (Contains(ptx, prune::kDroppedBodyTrap)) return Failed("it needs a body that was pruned");
      if (part != 0 && !kernels::KernelsThatNeedNeighbours(ptx).empty()) return Failed(kWhyBound);
      const engine::Content kept =
          job_.OnDisk(part == 0 ? kernels::WithoutPlaceholders(ptx) : kernels::KernelsAlone(ptx));
      return engine::Ready(PartFiles{{{GuardedSource::PtxName(stage), kept}},
                                     ran->out + ran->err,
                                     "",
                                     kernels::StrictestDynamicShared(ptx)});
    });
  }

  Task<PartFiles> ToolNodes(const Stage& stage, std::size_t part, const PartFiles& inputs) {
    if (!inputs.why_whole.empty()) return Failed(inputs.why_whole);
    engine::Step step = ToolStep(job_, plan_, stage, inputs.files, pruning_);
    step.work.detail += fmt::format(" part {}", part);
    for (std::string& word : step.argv) {  // cuobjdump names the files that it extracts after this.
      const std::size_t suffix = fs::path(word).extension().native().size();
      if (part != 0 && word.starts_with("--ident=")) {
        word.insert(word.size() - suffix, fmt::format("-part{}", part));
      }
    }
    const Task<engine::StepResult> ran = job_.Program(std::move(step));
    return engine::Finally({ran}, [&stage, ran] {
      if (!ran.ok()) return Failed(KindOf(stage) + " rejects a part");
      return engine::Ready(PartFiles{GuardedSource::OutputsOf(stage, *ran), ran->out + ran->err});
    });
  }

  LateSection Concatenate(const std::vector<Task<PartFiles>>& parts) const {
    const PartFiles all = Combine(parts);
    if (!all.why_whole.empty()) return {.why_whole = all.why_whole};
    LateSection section{.diagnostics = WithoutRepeats(all.diagnostics)};
    std::string data;
    for (const Task<PartFiles>& part : parts) {
      const auto fatbin = part->files.size() == 1
                              ? SplitEmbeddedFatbin(part->files.begin()->second.Read())
                              : std::nullopt;
      if (!fatbin) return {.why_whole = "this nvcc's fat binaries are not understood"};
      section.name = fatbin->section;
      data += fatbin->data;
    }
    section.data = job_.OnDisk(std::move(data));
    return section;
  }

  static constexpr const char* kWhyBound =
      "the code of its kernels could depend on their neighbours";

  Job& job_;
  const NvccPlan& plan_;
  const Pruning pruning_;
  GuardedSource source_;
  const std::set<std::string> templates_;
  Instances all_;
  std::vector<Instances> groups_;
  std::vector<Instances> parts_;                              // The first is the rest.
  std::map<const Stage*, std::vector<Task<PartFiles>>> ptx_;  // Of each part.
};

}  // namespace

Task<Substitutes> SplitIntoParts(Job& job, const NvccPlan& plan, const engine::Files& texts,
                                 Pruning pruning, std::set<std::string> templates) {
  return job.Make<Splitter>(job, plan, texts, pruning, std::move(templates)).Nodes();
}

}  // namespace kiln::compile
