#include "source/patch.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/process.h"

namespace kiln::source {

void Patch::Apply(const fs::path& tree, const Environment& env) const {
  std::string text = ReplaceAll(bytes, "\r\n", "\n");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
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
  throw InputError(fmt::format("{} does not apply:\n{}", name, first_complaint),
                   "make it with `git diff` at the top of this version of the project");
}

}  // namespace kiln::source
