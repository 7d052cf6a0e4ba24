// `hipcc -###` lists Clang's jobs, one on a line:
//
//   "clang" "-cc1" "-fcuda-is-device" "-target-cpu" "gfx90a" ... "-o" "/tmp/a.o" "-x" "hip" "k.cu"
//   "lld" ... "-o" "/tmp/a.out" "/tmp/a.o"                       (both again for each target)
//   "clang-offload-bundler" ... "-input=/tmp/a.out" "-output=/tmp/k.hipfb"
//   "clang" "-cc1" ... "-fcuda-include-gpubinary" "/tmp/k.hipfb" "-o" "k.o" "-x" "hip" "k.cu"
//
// In the plan they have fixed names for the temporary files, and preprocessed text in place of the
// source. A target's stages do not mention the others, so adding one repeats none.
#include "compile/command/hip_plan.h"

#include <algorithm>
#include <map>

#include "compile/command/arguments.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

class HipPlanParser {
 public:
  explicit HipPlanParser(const Strings& targets) : targets_(targets) {}

  std::vector<HipStage> Parse(std::string_view listing) {
    for (const std::string& line : SplitLines(listing)) {
      if (line.starts_with(" \"")) AddStage(ShellSplit(line));
    }
    if (stages_.size() != 2 * targets_.size() + 2 || stages_.back().kind != "compile") {
      throw Unsupported("hipcc has other stages than those we know");
    }
    return std::move(stages_);
  }

 private:
  std::string TargetOf(const Strings& words) const {
    const auto cpu = std::ranges::find(words, "-target-cpu");
    if (std::ranges::count(words, "-fcuda-is-device") == 0 || words.end() - cpu < 2) return "";
    const auto matches = [&](const std::string& target) { return Split(target, ':')[0] == cpu[1]; };
    if (std::ranges::count_if(targets_, matches) != 1) {
      throw Unsupported("it does not name " + cpu[1] + " exactly once");
    }
    return *std::ranges::find_if(targets_, matches);
  }

  static std::string KindOfHipStage(const Strings& words) {
    const std::string program = fs::path(words.at(0)).filename();
    if (words.size() > 4 && words[1] == "-cc1") return "compile";
    if (Contains(program, "lld")) return "lld";
    if (program.starts_with("clang-offload-bundler")) return "bundle";
    throw Unsupported("hipcc runs " + program);
  }

  // The text is preprocessed, and the folder it was done in must not matter.
  static Strings ForPreprocessedText(const Strings& words) {
    Strings kept;
    for (std::size_t i = 0; i + 3 < words.size(); ++i) {
      const Argument word{words[i]};
      if (word.Is({"-D", "-U", "-I", "-include", "-imacros", "-isystem", "-iquote", "-idirafter",
                   "-internal-isystem", "-internal-externc-isystem"})) {
        ++i;
      } else if (word.StartsWith({"-fdebug-compilation-dir=", "-fcoverage-compilation-dir="})) {
        kept.push_back(Split(word.name, '=')[0] + "=/");
      } else {
        kept.push_back(word.name);
      }
    }
    if (words[words.size() - 3] != "-x") throw Unsupported("hipcc does not name its source last");
    kept.insert(kept.end(), {"-x", "hip-cpp-output", kHipText});
    return kept;
  }

  void AddStage(const Strings& words) {
    HipStage stage{.kind = KindOfHipStage(words), .target = TargetOf(words), .tool = {words[0]}};
    const Strings kept = stage.kind == "compile" ? ForPreprocessedText(words) : words;
    std::size_t output_at = 0;
    for (std::size_t i = 1; i < kept.size(); ++i) {
      const auto [option, file] = SplitAtEquals(kept[i]);
      const auto made = made_by_.find(file);
      if (kept[i - 1] == "-o" || option == "-output=") output_at = stage.argv.size();
      if (kept[i - 1] == "-mlink-builtin-bitcode") stage.tool.emplace_back(kept[i]);
      if (made != made_by_.end()) stage.after.push_back(made->second);
      stage.argv.push_back(made == made_by_.end() ? kept[i]
                                                  : option + stages_[made->second].output);
    }
    if (output_at == 0) throw Unsupported("a stage of hipcc names no output");
    if (stage.kind == "lld" && !stage.after.empty()) stage.target = stages_[stage.after[0]].target;
    stage.output = stage.kind + "-" + ReplaceAll(stage.target, ":", "_") + ".o";
    const auto [option, file] = SplitAtEquals(stage.argv[output_at]);
    made_by_[file] = stages_.size();
    stage.argv[output_at] = option + stage.output;
    stages_.push_back(std::move(stage));
  }

  static std::pair<std::string, std::string> SplitAtEquals(const std::string& word) {
    const std::size_t value = word.starts_with('-') ? word.find('=') + 1 : 0;
    return {word.substr(0, value), word.substr(value)};
  }

  const Strings& targets_;
  std::vector<HipStage> stages_;
  std::map<std::string, std::size_t> made_by_;  // By the name that Clang gave the file.
};

}  // namespace

std::vector<HipStage> ParseHipPlan(std::string_view listing, const Strings& targets) {
  return HipPlanParser(targets).Parse(listing);
}

}  // namespace kiln::compile
