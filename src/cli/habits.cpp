#include "cli/habits.h"

#include <algorithm>

#include "base/text.h"

namespace kiln::cli {
namespace {

struct Habit {
  const char* command;
  const char* words;
  const char* hint;
};

constexpr Habit kHabits[] = {
    {"torchkiln", "install add", "run `torchkiln build PACKAGE --install`"},
    {"torchkiln", "wheel", "run `torchkiln build PACKAGE`"},
    {"torchkiln", "pip uv",
     "to speed up that command's compiles, put `torchkiln run --` before it"},
    {"torchkiln", "version", "run `torchkiln --version`"},
    {"cache", "purge", "run `torchkiln cache clear`"},
    {"cache", "dir", "run `torchkiln cache info`"},
    {"build", "--no-build-isolation", "leave it out: a build always sees the environment's Torch"},
    {"build", "--no-cache-dir --no-cache --force-reinstall",
     "leave it out: nothing is reused unless all that it was made from is the same"},
    {"build", "-i --index-url --extra-index-url -f --find-links --no-index --pre --no-binary",
     "put it in a requirements file for -r, or in pip's settings, such as PIP_INDEX_URL"},
    {"build", "-U --upgrade", "name the version that you want, as in 'demo>=2'"},
    {"build", "-w --wheel-dir --out-dir", "the output folder is -o DIR"},
};

}  // namespace

std::string HintForHabit(std::string_view command, const std::string& word) {
  for (const Habit& habit : kHabits) {
    if (habit.command == command && std::ranges::count(Split(habit.words, ' '), word) != 0) {
      return habit.hint;
    }
  }
  return "";
}

}  // namespace kiln::cli
