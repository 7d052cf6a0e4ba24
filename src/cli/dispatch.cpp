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

[[noreturn]] void ThrowUsageError(const CLI::App& app, const Subcommand& command,
                                  const CLI::ParseError& error) {
  std::string path = command.name;
  for (const CLI::App* at = app.get_parent(); at != nullptr; at = at->get_parent()) {
    path.insert(0, at->get_name() + " ");
  }
  const std::string help = fmt::format("see `{} --help`", path);
  const Strings unknown = app.remaining();
  if (unknown.empty()) throw InputError(error.what(), help);
  Strings known;
  for (const Subcommand& child : command.children) {
    if (!child.hidden) known.push_back(child.name);
  }
  for (const Option& option : command.options) {
    for (const std::string& name : Split(option.names, ',')) known.push_back(name);
  }
  const std::string guess = ClosestMatch(Split(unknown[0], '=')[0], known);
  throw InputError(fmt::format("`{}` does not take '{}'", path, unknown[0]),
                   guess.empty() ? help : fmt::format("did you mean '{}'?", guess));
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
  app.set_version_flag("--version", fmt::format("torchkiln {}", ProgramVersion()));
  AddCommands(app, commands);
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
