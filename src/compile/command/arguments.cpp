#include "compile/command/arguments.h"

#include <algorithm>
#include <set>

#include "compile/command/nvcc_options.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

constexpr int kMaxResponseFileDepth = 16;
constexpr std::uint64_t kMaxResponseBytes = 16 << 20;  // In all, each time that it is named.

using NameSet = std::set<std::string, std::less<>>;

NameSet Names(std::string_view list) {
  const Strings names = SplitAny(list);
  return {names.begin(), names.end()};
}

// Host options whose value is the next word or is joined to them. Longer names come first.
const Strings kHostJoinedOptions =
    SplitAny("-idirafter -isysroot -isystem -imacros -iquote -MF -MT -MQ -I -D -U -L -l -o -x -B");
const NameSet kHostSeparateOptions = Names(
    "-include --sysroot --param -Xlinker -Xassembler -Xpreprocessor -Xclang -mllvm -target -arch "
    "-include-pch -iprefix -iwithprefix -iwithprefixbefore -imultilib -isystem-after -aux-info "
    "-dumpbase -dumpdir -dumpbase-ext -wrapper -specs -MJ -z -u -T -e -A "
    "--serialize-diagnostics -Xarch_host -Xarch_device -Xoffload-linker -rpath");

// As GCC reads a response file: a backslash escapes anything, inside quotes too.
Strings SplitResponseFile(std::string_view text) {
  Strings words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && Contains(" \t\r\n", text.substr(i, 1))) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == '\\' && i + 1 < text.size()) {
      words.back() += text[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  return words;
}

// Splits one word into an option and, if it is in the same word, its value.
Argument ReadHostWord(const std::string& word) {
  if (word.starts_with("--sysroot=")) return {"--sysroot", word.substr(10), true};
  if (kHostSeparateOptions.contains(word)) return {word, "", true};
  for (const std::string& name : kHostJoinedOptions) {
    if (word.starts_with(name)) return {name, word.substr(name.size()), true};
  }
  return {word};
}

Argument ReadNvccWord(const std::string& word) {
  const std::size_t equals = word.find('=');
  if (const NvccOption* option = FindNvccOption(std::string_view(word).substr(0, equals))) {
    if (equals == std::string::npos) return {option->name, "", option->takes_value};
    if (option->takes_value) return {option->name, word.substr(equals + 1), true};
  }
  // An option of one letter may be joined to its value.
  const bool is_number = word.find_first_not_of("0123456789", 2) == std::string::npos;
  if (word.size() > 2 && (Contains("IDUL", word.substr(1, 1)) || (word[1] == 't' && is_number))) {
    return {word.substr(0, 2), word.substr(2), true};
  }
  return {word};
}

class ArgumentParser {
 public:
  ArgumentParser(Driver driver, const fs::path& cwd,
                 const std::optional<engine::Confinement>& confinement)
      : driver_(driver), cwd_(cwd), confinement_(confinement) {}

  void Parse(const Strings& words, int depth) {
    for (std::size_t at = 0; at < words.size();) {
      if (words[at].starts_with('@') && !cwd_.empty()) {
        ParseFile(words[at++].substr(1), depth);
        continue;
      }
      std::optional<Argument> argument = NextArgument(driver_, words, at);
      if (!argument) throw Unsupported(words.back() + " has no value");
      Add(std::move(*argument), depth);
    }
  }

  Arguments arguments;

 private:
  void ParseFile(const std::string& name, int depth) {
    const std::optional<std::string> text = ReadForCommand(cwd_ / name, room_, confinement_);
    if (!text || depth >= kMaxResponseFileDepth || text->size() >= room_) {
      throw Unsupported("the response file " + name + " cannot be read, or is past a limit");
    }
    room_ -= std::min<std::uint64_t>(room_, std::max<std::uint64_t>(text->size(), 4096));
    Parse(SplitResponseFile(*text), depth + 1);
  }

  // nvcc takes comma-separated lists of paths. A path that exists with its comma is one path.
  void Add(Argument option, int depth) {
    // Compilers expand these wherever they stand.
    if (option.value.starts_with('@') && !cwd_.empty()) {
      throw Unsupported(option.name + " takes its value from " + option.value);
    }
    const bool is_list = driver_ == Driver::kNvcc && !cwd_.empty() &&
                         option.Is({"-I", "-isystem", "-include", "-optf"});
    if (!is_list) return arguments.push_back(std::move(option));
    std::error_code error;
    const fs::path path_with_comma =
        option.value.substr(0, option.value.find('/', option.value.rfind(',')));
    const bool whole = !Contains(option.value, ",") ||
                       fs::exists(LocateForCommand(cwd_ / path_with_comma, confinement_), error);
    for (const std::string& path : whole ? Strings{option.value} : SplitAny(option.value, ",")) {
      if (option.name == "-optf") {
        ParseFile(path, depth);
      } else {
        arguments.push_back({option.name, path, true});
      }
    }
  }

  Driver driver_;
  const fs::path& cwd_;
  const std::optional<engine::Confinement>& confinement_;
  std::uint64_t room_ = kMaxResponseBytes;
};

}  // namespace

fs::path LocateForCommand(const fs::path& path,
                          const std::optional<engine::Confinement>& confinement) {
  return confinement ? engine::SandboxView(*confinement).Locate(path) : path;
}

std::optional<std::string> ReadForCommand(const fs::path& path, std::uint64_t limit,
                                          const std::optional<engine::Confinement>& confinement) {
  if (confinement) return engine::SandboxView(*confinement).Read(path, limit);
  std::error_code error;
  return fs::file_size(path, error) > limit || error ? std::nullopt : TryReadFile(path);
}

Driver DriverOf(const fs::path& program) {
  return program.filename().native().starts_with("nvcc") ? Driver::kNvcc : Driver::kHost;
}

bool Argument::Is(std::initializer_list<std::string_view> names) const {
  return std::ranges::find(names, name) != names.end();
}

bool Argument::StartsWith(std::initializer_list<std::string_view> prefixes) const {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

bool Argument::NamesPath() const {
  return Is({"", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-isysroot",
             "--sysroot", "-L", "-B"});
}

void Argument::AppendTo(Strings& argv) const {
  if (!IsInput()) argv.push_back(name);
  if (has_value) argv.push_back(value);
}

std::optional<Argument> NextArgument(Driver driver, const Strings& words, std::size_t& at) {
  const std::string& word = words.at(at++);
  if (!word.starts_with('-') || word == "-") return Argument{"", word, true};
  Argument option = driver == Driver::kNvcc ? ReadNvccWord(word) : ReadHostWord(word);
  if (option.has_value && option.value.empty() && !word.ends_with('=')) {
    if (at == words.size()) return std::nullopt;
    option.value = words[at++];
  }
  return option;
}

Arguments ParseArguments(Driver driver, const Strings& words, const fs::path& cwd,
                         const std::optional<engine::Confinement>& confinement) {
  ArgumentParser parser(driver, cwd, confinement);
  parser.Parse(words, 0);
  return std::move(parser.arguments);
}

bool HasArgument(const Arguments& arguments, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(arguments,
                             [&](const Argument& argument) { return argument.Is(names); });
}

std::string ValueOf(const Arguments& arguments, std::string_view name) {
  const auto found = std::ranges::find(arguments.rbegin(), arguments.rend(), name, &Argument::name);
  return found == arguments.rend() ? "" : found->value;
}

Strings ToWords(const Arguments& arguments) {
  Strings words;
  for (const Argument& argument : arguments) argument.AppendTo(words);
  return words;
}

}  // namespace kiln::compile
