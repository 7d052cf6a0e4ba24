#include "engine/local_executor.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <utility>

#include "base/error.h"

namespace kiln::engine {
namespace {

bool StaysInFolder(const fs::path& name) {
  return name.is_relative() && std::ranges::find(name, "..") == name.end();
}

void FillStepFolder(const fs::path& folder, const Step& step) {
  for (const auto& [name, content] : step.inputs) {
    if (!StaysInFolder(name)) throw Error(fmt::format("'{}' cannot name a step's input", name));
    content.CopyTo(folder / name);
  }
  // Links only improve diagnostics, so one that cannot be made is left out. One under another
  // would be made in the folder that the other points to.
  std::vector<fs::path> made;
  for (const auto& [name, target] : step.links) {
    const fs::path link = Absolute(name, folder);
    const auto encloses = [&](const fs::path& other) { return IsWithin(link, other); };
    if (!StaysInFolder(name) || std::ranges::any_of(made, encloses)) continue;
    std::error_code error;
    fs::create_directories(link.parent_path(), error);
    fs::create_symlink(target, link, error);
    made.push_back(link);
  }
}

void CollectOutputs(const fs::path& folder, const Step& step, StepResult& result) {
  for (const std::string& name : step.outputs) {
    std::error_code error;
    if (fs::is_regular_file(fs::symlink_status(folder / name, error))) {
      result.outputs[name] = Content::Of(ReadFile(folder / name));
    } else {
      result.status = 1;
      result.err += fmt::format("{} did not write {}\n", step.argv[0], name);
    }
  }
}

// A child starts out in our address space, so the kernel reports at least our peak as its own.
std::uint64_t PeakOfChild(const ProcessResult& process) {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  const std::uint64_t inherited = static_cast<std::uint64_t>(own.ru_maxrss) * 1024;
  return process.peak_memory_bytes > inherited + inherited / 16 ? process.peak_memory_bytes : 0;
}

}  // namespace

std::optional<Launch> LocalExecutor::Prepare(const Step& step, const Demand& /*demand*/) {
  Environment env = step.env;
  env.insert(step.unkeyed_env.begin(), step.unkeyed_env.end());
  std::optional<Confinement> confinement = step.confinement;
  std::shared_ptr<const TempDir> folder;
  if (!step.cwd) {
    folder = std::make_shared<const TempDir>(store_.MakeScratch());
    MakeDirectories(*folder / ".tmp");
    FillStepFolder(folder->path(), step);
    env["TMPDIR"] = *folder / ".tmp";
    if (confinement) confinement->writable.push_back(folder->path());
  }
  Command command{.argv = step.argv, .cwd = folder ? folder->path() : *step.cwd, .env = env};
  if (confinement) command = Confine(std::move(command), *confinement);

  const std::uint64_t kills_before = machine_.OutOfMemoryKills();
  const auto collect = [this, &step, folder, kills_before](ProcessResult process,
                                                           bool /*stopped*/) {
    // A compiler driver turns its child's death into an ordinary failure, so ask the kernel too.
    const bool killed = process.status == 128 + SIGKILL ||
                        (!process.ok() && machine_.OutOfMemoryKills() != kills_before);
    Attempt attempt{.fate = killed ? Attempt::kKilled : Attempt::kFinished,
                    .result = {process.status, std::move(process.out), std::move(process.err)},
                    .peak_memory_bytes = PeakOfChild(process),
                    .cpu_seconds = process.cpu_seconds};
    if (folder && attempt.result.ok()) CollectOutputs(folder->path(), step, attempt.result);
    return attempt;
  };
  return Launch{std::move(command), collect};
}

}  // namespace kiln::engine
