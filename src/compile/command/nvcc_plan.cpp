#include "compile/command/nvcc_plan.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

constexpr auto kAbsent = std::string::npos;
constexpr std::string_view kTemporary = "/KILN_TEMP/";
constexpr std::string_view kSource = "/KILN_SOURCE/source.";
constexpr std::string_view kPath = "/KILN_PATH/";

bool IsVariableChar(char c) { return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_'; }

bool HasPlaceholder(const Argument& option) { return option.Is({"-I", "-isystem", "-include"}); }

std::string After(const Strings& argv, std::string_view option) {
  const auto found = std::ranges::find(argv, option);
  return found == argv.end() || found + 1 == argv.end() ? "" : found[1];
}

bool Has(const Strings& argv, std::string_view word) {
  return std::ranges::find(argv, word) != argv.end();
}

// nvcc hands each line to a shell. The only expansion we follow is of its own variables.
Strings SplitCommand(const std::string& line, const Environment& env) {
  std::string expanded;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '`') throw Unsupported("nvcc's plan holds a shell command");
    if (line[i] != '$') {
      expanded += line[i];
      if (line[i] == '\\' && i + 1 < line.size()) expanded += line[++i];
      continue;
    }
    const auto end = std::find_if_not(line.begin() + i + 1, line.end(), IsVariableChar);
    const std::string name(line.begin() + i + 1, end);
    if (!env.contains(name)) throw Unsupported("nvcc's plan uses the variable $" + name);
    for (const char c : Lookup(env, name)) {
      if (Contains("\"\\$`", {&c, 1})) expanded += '\\';
      expanded += c;
    }
    i += name.size();
  }
  try {
    return ShellSplit(expanded);
  } catch (const InputError& error) {
    throw Unsupported(error.what());
  }
}

Stage::Tool ToolOf(const Strings& argv) {
  const std::string program = fs::path(argv[0]).filename();
  if (program == "cudafe++") return Stage::kCudafe;
  if (program == "cicc") return Stage::kCicc;
  if (program == "ptxas") return Stage::kPtxas;
  if (program == "fatbinary") return Stage::kFatbinary;
  if (Has(argv, "-x") && After(argv, "-o").starts_with(kTemporary)) {
    if (Has(argv, "-E")) return Stage::kPreprocess;
    if (Has(argv, "-c")) return Stage::kHostCompile;
  }
  throw Unsupported("nvcc's plan has a stage that is not known: " + program);
}

std::string ArchOf(const Strings& argv) {
  for (const std::string& word : argv) {
    if (word.starts_with("-arch=")) return word.substr(6);
  }
  return After(argv, "-arch");
}

class PlanReader {
 public:
  PlanReader(const Arguments& options, const std::string& source)
      : options_(options), source_(source) {}

  void ReadLine(const std::string& line) {
    const std::size_t equals = line.find('=');
    if (equals != kAbsent && std::all_of(line.begin(), line.begin() + equals, IsVariableChar)) {
      plan_.env[line.substr(0, equals)] = line.substr(equals + 1);
      return;
    }
    const Strings argv = SplitCommand(line, plan_.env);
    if (argv.empty()) return;
    Stage stage{.tool = ToolOf(argv), .arch = ArchOf(argv)};
    for (const std::string& word : argv) {
      // We write the module id, so that it does not depend on where the source is.
      if (word != "--gen_module_id_file") stage.argv.push_back(ReadWord(word, stage));
    }
    if (stage.tool == Stage::kHostCompile && !stage.on_source) AddIncludedFiles(stage);
    for (const std::string& output : stage.outputs) written_.insert(output);
    plan_.stages.push_back(std::move(stage));
  }

  NvccPlan Finish() {
    std::vector<Stage>& stages = plan_.stages;
    if (stages.empty() || stages.back().tool != Stage::kHostCompile ||
        std::ranges::count(stages, Stage::kHostCompile, &Stage::tool) != 1) {
      throw Unsupported("nvcc's plan does not end in one host compile");
    }
    for (Stage& stage : stages) {
      std::erase_if(stage.outputs, [&](const std::string& name) {
        return std::ranges::none_of(stages,
                                    [&](const Stage& other) { return Has(other.inputs, name); });
      });
      if (stage.tool == Stage::kPreprocess) DescribePreprocess(stage);
      const bool front_end = stage.tool == Stage::kCudafe || stage.tool == Stage::kCicc;
      if (front_end && !Has(stage.inputs, plan_.module_id_file)) {
        throw Unsupported("this nvcc does not let the module id be chosen");
      }
    }
    MoveStubSourceFirst();
    return std::move(plan_);
  }

 private:
  std::string ReadWord(std::string word, Stage& stage) {
    if (word.starts_with(kSource)) {
      stage.on_source = true;
      return source_;
    }
    if (const std::size_t at = word.find(kSource); at != kAbsent)
      return word.substr(0, at) + source_;
    if (const std::size_t at = word.find(kPath); at != kAbsent) {
      const std::size_t index = std::strtoul(word.c_str() + at + kPath.size(), nullptr, 10);
      if (index >= options_.size()) throw Unsupported("nvcc's plan has a path that is not known");
      return word.substr(0, at) + options_[index].value;
    }
    for (std::size_t at = 0; (at = word.find(kTemporary)) != kAbsent;) {
      word.erase(at, kTemporary.size());
      const std::string name = word.substr(at, word.find(',', at) - at);
      if (name.ends_with(".module_id")) plan_.module_id_file = name;
      const bool is_input = written_.contains(name) || name == plan_.module_id_file;
      if (is_input && !stage.argv.empty() && stage.argv.back() == "-o") {
        throw Unsupported("nvcc's plan writes " + name + " twice");
      }
      (is_input ? stage.inputs : stage.outputs).push_back(name);
    }
    return word;
  }

  // The generated host source includes cicc's stub, which includes the embedded fat binary.
  void AddIncludedFiles(Stage& host) const {
    std::set<std::string> names;
    for (const Stage& stage : plan_.stages) {
      if (stage.tool == Stage::kCudafe) names.insert(After(stage.argv, "--stub_file_name"));
      if (stage.tool == Stage::kCicc) names.insert(After(stage.argv, "--include_file_name"));
    }
    for (const std::string& name : names) {
      if (!written_.contains(name)) throw Unsupported("no stage of nvcc's plan writes " + name);
      host.inputs.push_back(name);
    }
  }

  void MoveStubSourceFirst() {
    std::vector<Stage>& stages = plan_.stages;
    const auto cicc = std::ranges::find_if(stages, [&](const Stage& stage) {
      return stage.tool == Stage::kCicc && stage.Feeds(stages.back());
    });
    if (cicc == stages.end()) return;
    const auto source = std::ranges::find_if(stages, [&](const Stage& stage) {
      return stage.tool == Stage::kPreprocess && stage.Feeds(*cicc);
    });
    if (source != stages.end()) std::rotate(stages.begin(), source, source + 1);
  }

  void DescribePreprocess(Stage& stage) const {
    const auto reads = [&](const Stage& other) { return Has(other.inputs, stage.outputs[0]); };
    if (!stage.on_source || !stage.inputs.empty() || stage.outputs.size() != 1 ||
        std::ranges::count_if(plan_.stages, reads) != 1) {
      throw Unsupported("nvcc's plan preprocesses in a way that is not known");
    }
    stage.arch = std::ranges::find_if(plan_.stages, reads)->arch;
  }

  const Arguments& options_;
  const std::string& source_;
  NvccPlan plan_;
  std::set<std::string> written_;
};

}  // namespace

bool Stage::Feeds(const Stage& later) const {
  return std::ranges::find_first_of(outputs, later.inputs) != outputs.end();
}

Strings DryRunCommand(const fs::path& nvcc, const Arguments& options, const std::string& language) {
  Strings argv = {nvcc};
  for (std::size_t i = 0; i < options.size(); ++i) {
    Argument option = options[i];
    if (HasPlaceholder(option)) option.value = std::string(kPath) + std::to_string(i);
    // Joined, so that a value that starts with a dash is not taken for an option.
    const bool joined = option.has_value && option.value.starts_with('-');
    if (joined) option = {option.name + "=" + option.value};
    option.AppendTo(argv);
  }
  if (!HasArgument(options, {"-dc", "-dw"})) argv.emplace_back("-c");
  const std::string folder(kTemporary.substr(0, kTemporary.size() - 1));
  argv.insert(argv.end(), {std::string(kSource) + (language == "c++" ? "cpp" : language), "-o",
                           folder + "/object.o", "--dryrun", "--keep", "--keep-dir", folder});
  return argv;
}

NvccPlan ParseNvccPlan(std::string_view output, const Arguments& options,
                       const std::string& source) {
  PlanReader reader(options, source);
  std::string warnings;
  for (const std::string& line : SplitLines(output)) {
    if (line.starts_with("#$ ")) {
      reader.ReadLine(line.substr(3));
    } else if (line.starts_with("nvcc warning")) {
      warnings += line + "\n";
    } else if (!Trim(line).empty()) {
      throw Unsupported("nvcc's plan has a line that is not known: " + line);
    }
  }
  NvccPlan plan = reader.Finish();
  plan.warnings = std::move(warnings);
  return plan;
}

}  // namespace kiln::compile
