#include "cli/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/embedded.h"
#include "base/error.h"

namespace kiln::cli {
namespace {

const Option* OptionNamed(const Subcommand& command, const std::string& word) {
  for (const Option& option : command.options) {
    const Strings names = Split(option.names, ',');
    if (word.starts_with('-') && std::ranges::count(names, word) > 0) return &option;
  }
  return nullptr;
}

Strings ChoicesOf(const Option& option) {
  return Contains(option.value_name, "|") ? Split(option.value_name, '|') : Strings{};
}

// What may come after `words`. Nothing leaves it to the shell, which offers file names.
Strings WordsAfter(const Subcommand& root, const Strings& words, bool wants_option) {
  const Subcommand* command = &root;
  const Option* awaits_value = nullptr;
  for (const std::string& word : words) {
    if (word == "--") return {};
    if (word == "=") continue;  // bash splits --name=value into three words.
    if (std::exchange(awaits_value, nullptr) != nullptr) continue;
    const Option* option = OptionNamed(*command, word);
    if (option != nullptr && !std::holds_alternative<bool*>(option->target)) awaits_value = option;
    const auto child = std::ranges::find(command->children, word, &Subcommand::name);
    if (child != command->children.end()) command = &*child;
  }
  if (awaits_value != nullptr) return ChoicesOf(*awaits_value);

  Strings found;
  for (const Subcommand& child : command->children) {
    if (!child.hidden) found.push_back(child.name);
  }
  if (wants_option) found.emplace_back("--help");
  if (wants_option && command == &root) found.emplace_back("--version");
  for (const Option& option : command->options) {
    if (option.names.starts_with('-') != wants_option) continue;
    const Strings more = wants_option ? Split(option.names, ',') : ChoicesOf(option);
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

int PrintCompletions(Strings words) {
  const std::string typed = words.back();
  words.pop_back();
  const Subcommand root{.children = AllCommands()};
  for (const std::string& word : WordsAfter(root, words, typed.starts_with('-'))) {
    if (word.starts_with(typed)) fmt::print("{}\n", word);
  }
  return 0;
}

int PrintCompletionScript(const std::string& shell) {
  const auto script = EmbeddedFiles().find("cli/data/completion." + shell);
  if (script == EmbeddedFiles().end()) {
    throw InputError(shell.empty() ? "`torchkiln completion` needs the name of a shell"
                                   : fmt::format("there is no completion for '{}'", shell),
                     "choose bash, zsh or fish");
  }
  fmt::print("{}", script->second);
  return 0;
}

}  // namespace

// The scripts ask `torchkiln completion -- WORD...`, so they hold no list that could go stale.
Subcommand CompletionCommand() {
  const auto shell = std::make_shared<std::string>();
  const auto words = std::make_shared<Strings>();
  return {.name = "completion",
          .summary = "Print the script that makes a shell complete commands and options",
          .example = "eval \"$(torchkiln completion bash)\"",
          .options = {{"SHELL", "bash|zsh|fish", "The shell", shell.get()}},
          .run =
              [shell, words] {
                return words->empty() ? PrintCompletionScript(*shell) : PrintCompletions(*words);
              },
          .after_dashes = words.get()};
}

}  // namespace kiln::cli
