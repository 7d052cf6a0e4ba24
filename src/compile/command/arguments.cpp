#include "compile/command/arguments.h"

#include <algorithm>
#include <map>
#include <set>

#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

constexpr int kMaxResponseFileDepth = 16;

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
    "-dumpbase -dumpdir -dumpbase-ext -wrapper -specs -MJ -z -u -T -e -A");

// nvcc's long names, for the options that we look at.
const std::map<std::string_view, std::string_view> kNvccShortNames = {
    {"--compile", "-c"},
    {"--device-c", "-dc"},
    {"--device-w", "-dw"},
    {"--device-link", "-dlink"},
    {"--device-debug", "-G"},
    {"--preprocess", "-E"},
    {"--output-file", "-o"},
    {"--x", "-x"},
    {"--include-path", "-I"},
    {"--system-include", "-isystem"},
    {"--pre-include", "-include"},
    {"--define-macro", "-D"},
    {"--undefine-macro", "-U"},
    {"--library", "-l"},
    {"--library-path", "-L"},
    {"--compiler-bindir", "-ccbin"},
    {"--compiler-options", "-Xcompiler"},
    {"--generate-dependencies", "-M"},
    {"--generate-nonsystem-dependencies", "-MM"},
    {"--generate-dependencies-with-compile", "-MD"},
    {"--generate-nonsystem-dependencies-with-compile", "-MMD"},
    {"--dependency-output", "-MF"},
    {"--dependency-target-name", "-MT"},
    {"--generate-dependency-targets", "-MP"},
    {"--options-file", "-optf"},
    {"--threads", "-t"},
    {"--keep", "-keep"},
    {"--keep-dir", "-keep-dir"},
    {"--save-temps", "-save-temps"},
    {"--clean-targets", "-clean"},
    {"--output-directory", "-odir"},
    {"--time", "-time"},
    {"--verbose", "-v"},
    {"--dryrun", "-dryrun"},
    {"--fdevice-time-trace", "-fdevice-time-trace"},
    {"--ptx", "-ptx"},
    {"--cubin", "-cubin"},
    {"--fatbin", "-fatbin"},
    {"--cuda", "-cuda"},
    {"--optix-ir", "-optix-ir"},
    {"--ltoir", "-ltoir"},
    {"--gpu-architecture", "-arch"},
};
const Strings kNvccJoinedOptions = {"-I", "-D", "-U", "-L", "-t"};
// An option with a value that is missing here still works when it is written with `=`. Written
// as two words, its value looks like a second input, and the command runs as it is.
const NameSet kNvccValueOptions = Names(
    "-o -x -I -isystem -include -D -U -l -L -ccbin -Xcompiler -MF -MT -optf -t -keep-dir -odir "
    "-time -fdevice-time-trace -arch -code --gpu-code -gencode --generate-code -std --std -O "
    "--optimize -m --machine -Xptxas --ptxas-options -Xlinker --linker-options -Xnvlink "
    "--nvlink-options -Xarchive --archive-options -Xfatbin -Xcudafe -Xcicc -rdc "
    "--relocatable-device-code -maxrregcount --maxrregcount -cudart --cudart -cudadevrt "
    "--cudadevrt -default-stream --default-stream -Werror --Werror -diag-suppress --diag-suppress "
    "-diag-error --diag-error -diag-warn --diag-warn -ftz --ftz -prec-div --prec-div -prec-sqrt "
    "--prec-sqrt -fmad --fmad -split-compile --split-compile -compress-mode --compress-mode "
    "-static-global-template-stub --static-global-template-stub "
    "-device-entity-has-hidden-visibility "
    "--device-entity-has-hidden-visibility -ftemplate-backtrace-limit --ftemplate-backtrace-limit "
    "-ftemplate-depth --ftemplate-depth -dopt --dopt -e --entries -target-dir --target-directory "
    "-frandom-seed --frandom-seed -Ofc --Ofast-compile");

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
  std::string name = word.substr(0, equals);
  if (const auto alias = kNvccShortNames.find(name); alias != kNvccShortNames.end()) {
    name = alias->second;
  }
  if (kNvccValueOptions.contains(name)) {
    return {name, equals == std::string::npos ? "" : word.substr(equals + 1), true};
  }
  for (const std::string& prefix : kNvccJoinedOptions) {
    if (!word.starts_with(prefix)) continue;
    if (prefix == "-t" && word.find_first_not_of("0123456789", 2) != std::string::npos) continue;
    return {prefix, word.substr(prefix.size()), true};
  }
  return {equals == std::string::npos ? name : word};
}

class ArgumentParser {
 public:
  ArgumentParser(Driver driver, const fs::path& cwd) : driver_(driver), cwd_(cwd) {}

  void Parse(const Strings& words, int depth) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (word.starts_with('@') && !cwd_.empty()) {
        ParseFile(word.substr(1), depth);
      } else if (!word.starts_with('-') || word == "-") {
        arguments.push_back({"", word, true});
      } else {
        Argument option = driver_ == Driver::kNvcc ? ReadNvccWord(word) : ReadHostWord(word);
        if (option.has_value && option.value.empty() && !word.ends_with('=')) {
          if (++i == words.size()) throw Unsupported(word + " has no value");
          option.value = words[i];
        }
        Add(std::move(option), depth);
      }
    }
  }

  Arguments arguments;

 private:
  void ParseFile(const std::string& name, int depth) {
    const std::optional<std::string> text = TryReadFile(cwd_ / name);
    if (!text || depth >= kMaxResponseFileDepth) {
      throw Unsupported("the response file " + name + " cannot be read");
    }
    Parse(SplitResponseFile(*text), depth + 1);
  }

  // nvcc takes comma-separated lists of paths. A path that exists with its comma is one path.
  void Add(Argument option, int depth) {
    const bool is_list = driver_ == Driver::kNvcc && !cwd_.empty() &&
                         option.Is({"-I", "-isystem", "-include", "-optf"});
    if (!is_list) return arguments.push_back(std::move(option));
    std::error_code error;
    const fs::path path_with_comma =
        option.value.substr(0, option.value.find('/', option.value.rfind(',')));
    const bool whole = !Contains(option.value, ",") || fs::exists(cwd_ / path_with_comma, error);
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
};

}  // namespace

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

Arguments ParseArguments(Driver driver, const Strings& words, const fs::path& cwd) {
  ArgumentParser parser(driver, cwd);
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
