// The one file that knows CLI11, which is slow to compile.
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/version.h"
#include "cli/habits.h"
#include "cli/subcommand.h"

namespace kiln::cli {
namespace {

CLI::Option* AddOption(CLI::App& app, const Option& option) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    return app.add_flag(option.names, **flag, option.help);
  }
  CLI::Option* added =
      std::visit([&](auto* target) { return app.add_option(option.names, *target, option.help); },
                 option.target);
  added->type_name(option.value_name)->required(option.required);
  if (!std::holds_alternative<Strings*>(option.target)) {
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  } else if (option.names.starts_with('-')) {
    added->allow_extra_args(false);
  }
  return added;
}

void AddCommands(CLI::App& app, const std::vector<Subcommand>& commands) {
  if (!commands.empty()) app.require_subcommand(1);
  for (const Subcommand& command : commands) {
    CLI::App* added = app.add_subcommand(command.name, command.summary);
    added->footer(command.example.empty() ? "" : "Example:\n  " + command.example);
    added->group(command.hidden ? "" : "Commands");
    for (const Option& option : command.options) {
      AddOption(*added, option)->group(option.group.empty() ? "Options" : option.group);
    }
    AddCommands(*added, command.children);
  }
}

// The innermost command that parsing reached.
std::pair<const CLI::App*, const Subcommand*> Reached(const CLI::App& app, const Subcommand& self) {
  for (const Subcommand& child : self.children) {
    if (app.got_subcommand(child.name)) return Reached(*app.get_subcommand(child.name), child);
  }
  return {&app, &self};
}

Strings NamesOfChildren(const Subcommand& command) {
  Strings names;
  for (const Subcommand& child : command.children) {
    if (!child.hidden) names.push_back(child.name);
  }
  return names;
}

// "" if nothing is known of it.
std::string HintForWord(const Subcommand& command, const std::string& word) {
  if (std::string hint = HintForHabit(command.name, word); !hint.empty()) return hint;
  if (word.size() <= 2) return "";  // It is one letter away from every short option.
  Strings known = NamesOfChildren(command);
  for (const Option& option : command.options) {
    for (const std::string& name : Split(option.names, ',')) known.push_back(name);
  }
  const std::string guess = ClosestMatch(word, known);
  return guess.empty() ? "" : fmt::format("did you mean '{}'?", guess);
}

[[noreturn]] void ThrowUsageError(const CLI::App& app, const Subcommand& command,
                                  const CLI::ParseError& error) {
  std::string path = command.name;
  Strings misplaced;
  for (const CLI::App* at = app.get_parent(); at != nullptr; at = at->get_parent()) {
    path.insert(0, at->get_name() + " ");
    if (misplaced.empty()) misplaced = at->remaining();
  }
  std::string help = fmt::format("see `{} --help`", path);
  if (!command.children.empty()) {
    help = fmt::format("choose from {}, or {}", Join(NamesOfChildren(command), ", "), help);
  }
  if (!misplaced.empty()) {
    const std::string hint = HintForHabit("torchkiln", misplaced[0]);
    throw InputError(fmt::format("'{}' stands before the command", misplaced[0]),
                     hint.empty() ? fmt::format("write `{}` first", path) : hint);
  }
  const Strings unknown = app.remaining();
  if (unknown.empty()) throw InputError(error.what(), help);
  const std::string hint = HintForWord(command, Split(unknown[0], '=')[0]);
  throw InputError(fmt::format("`{}` does not take '{}'", path, unknown[0]),
                   hint.empty() ? help : hint);
}

// `torchkiln help build` becomes `torchkiln build --help`.
void MoveHelpToEnd(int argc, char** argv) {
  if (argc < 2 || argv[1] != std::string_view("help")) return;
  static char flag[] = "--help";
  argv[1] = flag;
  std::rotate(argv + 1, argv + 2, argv + argc);
}

// CLI11 would split an argument such as "[a,b]", so another program's are kept from it. Returns the
// number of arguments that are left to parse.
int TakeAfterDashes(const std::vector<Subcommand>& commands, int argc, char** argv) {
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  for (const Subcommand& command : commands) {
    if (dashes == argv + argc || command.after_dashes == nullptr || command.name != argv[1]) {
      continue;
    }
    command.after_dashes->assign(dashes + 1, argv + argc);
    return static_cast<int>(dashes - argv);
  }
  return argc;
}

// The wheel's requirements put these beside the program, in a folder that need not be on PATH:
// pipx links the program alone. The user's own come first.
void FindRequiredPrograms() {
  const Environment env = CurrentEnvironment();
  const Environment beside = {{"PATH", fs::read_symlink("/proc/self/exe").parent_path()}};
  for (const char* name : {"uv", "ninja", "patchelf"}) {
    if (!FindProgram(name, beside) || FindProgram(name, env)) continue;
    const std::string path = Lookup(env, "PATH");
    setenv("PATH", (path + (path.empty() ? "" : ":") + beside.at("PATH")).c_str(), 1);
    return;
  }
}

}  // namespace

int Dispatch(const std::vector<Subcommand>& commands, int argc, char** argv) {
  FindRequiredPrograms();
  const Subcommand root{.name = "torchkiln", .children = commands};
  CLI::App app("Builds PyTorch's native GPU code: fast, within a memory budget, checked to load.",
               root.name);
  app.footer("A compiler's name is a command too, as with ccache:\n  torchkiln nvcc -c kernel.cu");
  app.set_version_flag("-V,--version", fmt::format("torchkiln {}", ProgramVersion()));
  AddCommands(app, commands);
  MoveHelpToEnd(argc, argv);
  try {
    app.parse(TakeAfterDashes(commands, argc, argv), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto [reached, command] = Reached(app, root);
    ThrowUsageError(*reached, *command, error);
  }
  return Reached(app, root).second->run();
}

}  // namespace kiln::cli
