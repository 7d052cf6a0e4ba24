// A record of the table "probe-1" is a list of fields joined by NUL: the answer, then each watched
// path followed by its stamp.
#include "toolchain/probe.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

namespace kiln::toolchain {
namespace {

constexpr store::Table kProbeTable{"probe-1"};

std::string Stamp(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return "missing";
  return fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

bool StampsHold(const Strings& fields) {
  for (std::size_t i = 1; i + 1 < fields.size(); i += 2) {
    if (Stamp(fields[i]) != fields[i + 1]) return false;
  }
  return fields.size() % 2 == 1;
}

}  // namespace

std::string Remember(store::Store& store, const Strings& key,
                     const std::function<ProbeResult()>& probe) {
  Hasher hasher;
  for (const std::string& field : key) hasher.Add(field);
  if (const std::optional<std::string> record = store.GetRecord(kProbeTable, hasher.Finish())) {
    const Strings fields = Split(*record, '\0');
    if (StampsHold(fields)) return fields[0];
  }
  const ProbeResult result = probe();
  Strings fields = {result.answer};
  for (const fs::path& path : result.watched) fields.insert(fields.end(), {path, Stamp(path)});
  if (result.lasting) store.PutRecord(kProbeTable, hasher.Finish(), Join(fields, {"\0", 1}));
  return result.answer;
}

bool Present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

fs::path Resolved(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

std::vector<fs::path> RealProgramsOnPath(const std::string& name, const Environment& env) {
  std::vector<fs::path> programs;
  const std::string search = env.contains("PATH") ? Lookup(env, "PATH") : "/usr/bin:/bin";
  for (const std::string& folder : SplitAny(search, ":")) {
    const std::optional<fs::path> program = FindProgram((fs::path(folder) / name).string(), env);
    if (!program) continue;
    const fs::path target = Resolved(*program).filename();
    if (target != "ccache" && target != "sccache" && target != "torchkiln") {
      programs.push_back(Absolute(*program));
    }
  }
  return programs;
}

}  // namespace kiln::toolchain
