#include "compile/drivers/link.h"

#include <algorithm>

#include "binary/elf.h"

namespace kiln::compile {
namespace {

// The key leaves out where a library is, but one without a SONAME is recorded by its whole path.
bool NeedsByPath(std::string_view library) {
  if (!binary::IsElf(library)) return false;
  const binary::ElfFile file(library, "the linked library");
  return std::ranges::any_of(binary::DynamicInfo(file).needed,
                             [](std::string_view name) { return name.starts_with('/'); });
}

}  // namespace

Task<Built> LinkShared(Job& job) {
  const fs::path output = job.scratch / fs::path(job.invocation.output).filename();
  Strings argv = {job.request.argv[0]};
  for (const Argument& option : job.invocation.options) option.AppendTo(argv);
  argv.insert(argv.end(), {"-o", output});
  engine::Step step = job.OpenStep(job.WorkOf("link"), std::move(argv));
  step.work.guessed_memory_bytes = 400 << 20;
  const engine::Observer& observer = job.Observe(step);
  const Task<engine::StepResult> linked = job.Program(std::move(step));
  return engine::Finally({linked}, [&job, &observer, output, linked] {
    if (!linked.ok()) return RunForDiagnostics(job);
    std::string library = ReadFile(output);
    job.RecordObserved(observer);
    if (NeedsByPath(library)) {
      job.Record(
          [](ReadRecorder& reads) { reads.MarkUnreliable("it needs a library by its path"); });
    }
    return engine::Ready<Built>(Result{.output = std::move(library),
                                       .diagnostics = job.map.MapText(linked->out + linked->err)});
  });
}

}  // namespace kiln::compile
