#pragma once

#include <string>

#include "compile/safety/retries.h"
#include "compile/text/preprocess.h"

namespace kiln::compile {

// GCC first collects its garbage when the heap is twice this many KiB. Its own choice is at most a
// third of that, and a fifth of a typical compile then goes into collections.
inline constexpr const char* kLargerGccHeap = "--param=ggc-min-heapsize=393216";

inline constexpr const char* kObjectName = "out.o";

// A C or C++ compiler with its options, less the source, the output, -c and -x.
struct HostCommand {
  const HostTool& tool;
  Arguments options;
  std::string language;
};

void GuessHostCompile(std::uint64_t preprocessed_bytes, engine::Work& work);

// The closed step that turns preprocessed text into kObjectName. Options that only the
// preprocessor or the linker reads are left out, and so are not in its key.
engine::Step HostCompileStep(Job& job, const HostTool& tool, const Arguments& options,
                             const std::string& language, const SourceText& text, Pruning pruning);
engine::Estimate EstimateHostCompile(const Job& job, Pruning pruning);

// `command` must last as long as the job.
HostCheck HostCheckOf(Job& job, const HostCommand& command, const Task<SourceText>& text,
                      Pruning pruning);

}  // namespace kiln::compile
