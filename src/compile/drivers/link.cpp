#include "compile/drivers/link.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "binary/elf.h"

namespace kiln::compile {
namespace {

// GNU ld's --verbose names each file in one of these ways.
void RecordTrace(const Job& job, const std::string& trace, ReadRecorder& recorder) {
  int opened = 0;
  for (const std::string& line : SplitLines(trace)) {
    std::string path;
    if (line.starts_with("attempt to open ")) {
      path = line.substr(16, line.rfind(' ') - 16);
    } else if (line.starts_with("opened script file ")) {
      path = line.substr(19);
    }
    if (path.empty() || IsWithin(path, job.scratch.path())) continue;
    if (line.ends_with(" failed")) {
      recorder.Probe(path);
    } else {
      recorder.AddFile(path, Read::kOtherFile);
      ++opened;
      if (path.ends_with(".a") &&
          MappedFile(job.files.Locate(path)).bytes().starts_with("!<thin>")) {
        recorder.MarkUnreliable(path + " is a thin archive");
      }
    }
  }
  if (opened == 0) recorder.MarkUnreliable("the linker did not list the files that it read");
}

// Lists of symbols and the like, which options name and the trace does not.
void RecordOptionFiles(const Job& job, ReadRecorder& recorder) {
  for (const Argument& option : job.invocation.options) {
    if (!option.StartsWith({"-Wl,", "-Xlinker", "-T"})) continue;
    for (const std::string& word : SplitAny(option.name + "," + option.value, ",=")) {
      if (job.files.Fingerprint(word)) recorder.AddFile(word, Read::kOtherFile);
    }
  }
}

// The key leaves out where a library is, but one without a SONAME is recorded by its whole path.
bool NeedsByPath(std::string_view library) {
  if (!binary::IsElf(library)) return false;
  const binary::ElfFile file(library, "the linked library");
  return std::ranges::any_of(binary::DynamicInfo(file).needed,
                             [](std::string_view name) { return name.starts_with('/'); });
}

}  // namespace

Task<Built> LinkShared(Job& job) {
  const HostTool& tool =
      job.services.tools.Host(job.request.argv[0], job.invocation.options, job.request);
  const fs::path output = job.scratch / fs::path(job.invocation.output).filename();
  Strings argv = {tool.driver};
  for (const Argument& option : job.invocation.options) option.AppendTo(argv);
  argv.insert(argv.end(), {"-Wl,--verbose", "-o", output});
  engine::Step step = job.OpenStep(job.WorkOf("link"), std::move(argv));
  step.work.guessed_memory_bytes = 400 << 20;
  const Task<engine::StepResult> linked = job.Program(std::move(step));
  return engine::Finally({linked}, [&job, &tool, output, linked] {
    if (!linked.ok()) return RunForDiagnostics(job);
    std::string library = ReadFile(output);
    job.Record([&](ReadRecorder& recorder) {
      if (NeedsByPath(library)) recorder.MarkUnreliable("it needs a library by its path");
      RecordTrace(job, linked->out, recorder);
      RecordOptionFiles(job, recorder);
      for (const fs::path& file : tool.link_files) recorder.AddFile(file, Read::kOtherFile);
    });
    return engine::Ready<Built>(
        Result{.output = std::move(library), .diagnostics = job.map.MapText(linked->err)});
  });
}

}  // namespace kiln::compile
