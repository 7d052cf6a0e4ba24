#include "source/patch.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/process.h"

namespace kiln::source {

void ApplyPatch(const fs::path& patch, const fs::path& tree, const Environment& env) {
  std::string text = ReadTextFile(patch);
  const std::string bytes = ReadFile(patch);
  if (!text.ends_with('\n')) text += '\n';
  const auto run = [&](Strings argv, const std::string& input) {
    return RunProcess(
        {.argv = std::move(argv), .cwd = tree, .env = env, .input = input, .merge_output = true});
  };
  std::string first_complaint;
  // The line ends may be the patch's own, or an editor's; the names may or may not start a/ and b/.
  for (const std::string& input : {text, bytes}) {
    for (const char* strip : {"-p1", "-p0"}) {
      Strings argv = {"patch",    strip, "--force", "--binary", "--no-backup-if-mismatch",
                      "--dry-run"};
      const ProcessResult trial = run(argv, input);
      argv.pop_back();
      if (trial.ok() && !trial.out.empty() && run(argv, input).ok()) return;
      if (first_complaint.empty()) first_complaint = Trim(trial.out);
    }
  }
  throw InputError(fmt::format("{} does not apply:\n{}", patch.string(), first_complaint),
                   "make it with `git diff` at the top of this version of the project");
}

}  // namespace kiln::source
