#pragma once

#include <optional>
#include <string>

#include "compile/command/nvcc_plan.h"
#include "compile/drivers/host.h"
#include "compile/text/preprocess.h"

// What each stage of nvcc's plan is as a step of the engine.
namespace kiln::compile {

// For a stage that runs the host compiler.
HostCommand HostCommandOf(Job& job, const NvccPlan& plan, const Stage& stage);

// The closed step for cudafe++, cicc, ptxas or fatbinary.
engine::Step ToolStep(Job& job, const NvccPlan& plan, const Stage& stage,
                      const engine::Files& inputs, Pruning pruning);

// What the fatbinary `stage` will write around its data: see embedded_fatbin.h. Returns nothing if
// this fatbinary does not tell.
std::optional<std::string> PredictFatbinFrame(Job& job, const NvccPlan& plan, const Stage& stage);

// What a stage calls one of the plan's files. nvcc's names depend on how many architectures there
// are, which must not keep the steps of one from being reused.
std::string LocalName(const Stage& stage, const std::string& name);

std::string KindOf(const Stage& stage);
engine::Estimate EstimateTool(const Job& job, const Stage& stage, Pruning pruning);

}  // namespace kiln::compile
