#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/text.h"

namespace kiln::cli {

struct Option {
  std::string names;       // "-j,--jobs", or "SOURCE" for a positional argument.
  std::string value_name;  // "N", or choices to complete: "auto|off". Empty for flags.
  std::string help;
  // Where the value goes. A bool is a flag; Strings may be given many times.
  std::variant<bool*, int*, std::string*, Strings*> target;
  bool required = false;
  std::string group;  // Its heading in --help. Empty: with the command's main options.
};

// Appends `more`, to be shown under the heading `group`. A heading may be used again.
inline void AddGroup(std::vector<Option>& options, const std::string& group,
                     std::vector<Option> more) {
  for (Option& option : more) {
    option.group = group;
    options.push_back(std::move(option));
  }
}

// A command as data, so that parsing, help and suggestions come from one description. `run` keeps
// the options' targets alive, and returns the exit status or throws.
struct Subcommand {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  std::function<int()> run;
  std::vector<Subcommand> children;
  Strings* after_dashes = nullptr;  // Is given all that follows "--", exactly as it came.
  bool hidden = false;              // For our own use: not in help, completions or suggestions.
};

// Every command, in the order of `torchkiln --help`.
std::vector<Subcommand> AllCommands();

// Parses the command line and runs the command it names. Throws InputError on bad usage.
int Dispatch(const std::vector<Subcommand>& commands, int argc, char** argv);

}  // namespace kiln::cli
