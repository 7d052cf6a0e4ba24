#pragma once

#include "compile/drivers/guarded_source.h"

// One source with hundreds of kernels keeps one core busy for minutes. So in an ordinary build its
// large templates are compiled in parts (kernels/partition.h), each a fat binary of its own:
//
//   cicc, listing -+-> cicc, one instance of each template -+-> the stub -> the host compile
//                                                           +-> cicc -> ptxas -> fatbinary   the
//                                                           rest
//                                                           +-> cicc -> ptxas -> fatbinary   part 1
//                                                           +-> ...
//
// A kernel that refers to anything outside itself stays with the rest, and so with all that it
// could share. The one instance shows that early for its template. If it shows only in a part, the
// source is compiled whole after all.
namespace kiln::compile {

// `texts` are the outputs of the plan's preprocesses, and `templates` is kernels::HeavyTemplates.
Task<Substitutes> SplitIntoParts(Job& job, const NvccPlan& plan, const engine::Files& texts,
                                 Pruning pruning, std::set<std::string> templates);

}  // namespace kiln::compile
