#include "compile/command/understood.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/embedded.h"
#include "compile/command/nvcc_options.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

// One section of data/understood.txt.
class OptionList {
 public:
  void Add(const std::string& entry) {
    if (entry.starts_with('!')) return refused_.push_back(entry.substr(1));
    if (entry.ends_with('*')) return prefixes_.push_back(entry.substr(0, entry.size() - 1));
    names_.insert(entry);
  }

  bool Has(std::string_view word) const {
    const auto begins = [&](const std::string& prefix) { return word.starts_with(prefix); };
    const std::size_t equals = word.find('=');
    return names_.contains(word) ||
           (equals != std::string_view::npos && names_.contains(word.substr(0, equals + 1))) ||
           (std::ranges::any_of(prefixes_, begins) && std::ranges::none_of(refused_, begins));
  }

 private:
  std::set<std::string, std::less<>> names_;
  Strings prefixes_;
  Strings refused_;
};

const OptionList& ListFor(const std::string& tool) {
  static const auto lists = [] {
    std::map<std::string, OptionList> by_tool;
    OptionList* list = nullptr;
    for (const std::string& line : SplitLines(Embedded("compile/command/data/understood.txt"))) {
      if (line.starts_with('[')) {
        list = &by_tool[line.substr(1, line.size() - 2)];
      } else if (!line.starts_with('#')) {
        for (const std::string& entry : SplitAny(line)) list->Add(entry);
      }
    }
    return by_tool;
  }();
  return lists.at(tool);
}

// Words for another program. One that is no option is the value of the one before.
bool AreUnderstoodBy(const std::string& tool, const Strings& words) {
  return std::ranges::all_of(words, [&](const std::string& word) {
    return word.starts_with('-') ? ListFor(tool).Has(word) : !word.starts_with('@');
  });
}

// What -Wl, or -Xlinker and their like hand on.
Strings PassedOn(const Argument& option) {
  return option.has_value ? Strings{option.value} : SplitAny(option.name.substr(4), ",");
}

bool IsHostOptionUnderstood(const Argument& option) {
  if (option.StartsWith({"-Wa,", "-Xassembler"})) return AreUnderstoodBy("as", PassedOn(option));
  if (option.StartsWith({"-Wl,", "-Xlinker"})) return true;  // A compile ignores them.
  if (option.StartsWith({"-Wp,"})) {
    return std::ranges::all_of(PassedOn(option), [](const std::string& word) {
      return word.size() > 2 && Argument{word}.StartsWith({"-D", "-U"});
    });
  }
  if (option.Is({"-Xclang", "-mllvm"})) return ListFor(option.name).Has(option.value);
  if (option.Is({"-I"}) && option.value == "-") return false;
  return ListFor("cc").Has(option.name);
}

bool IsNvccOptionUnderstood(const Argument& option) {
  const NvccOption* known = FindNvccOption(option.name);
  // nvcc may hand it to the host compiler.
  if (known == nullptr) return option.StartsWith({"-l"}) || IsHostOptionUnderstood(option);
  if (option.Is({"-Xptxas", "-Xcudafe", "-Xcicc", "-Xfatbin"})) {
    return AreUnderstoodBy(option.name, SplitAny(option.value, ", \""));
  }
  // What -Xcompiler gives is checked in nvcc's plan.
  return !known->needs_whole_nvcc && !(option.Is({"-arch"}) && option.value == "native");
}

void CheckEach(const Arguments& options, bool (*is_understood)(const Argument&)) {
  const auto other = std::ranges::find_if_not(options, is_understood);
  if (other == options.end()) return;
  throw Unsupported(Join(ToWords({*other}), " ") + " needs the compiler to run whole");
}

// The linker takes a long option with one dash or two.
bool AreLinkerWordsUnderstood(Strings words) {
  for (std::string& word : words) {
    if (word.starts_with("--")) word.erase(0, 1);
    if (word == "-build-id=uuid") return false;
  }
  return AreUnderstoodBy("ld", words);
}

}  // namespace

void CheckHostOptions(const Arguments& options) { CheckEach(options, IsHostOptionUnderstood); }

void CheckNvccOptions(const Arguments& options) { CheckEach(options, IsNvccOptionUnderstood); }

bool AreLinkOptionsUnderstood(const Arguments& arguments) {
  return std::ranges::all_of(arguments, [](const Argument& argument) {
    if (argument.StartsWith({"-Wl,", "-Xlinker"}))
      return AreLinkerWordsUnderstood(PassedOn(argument));
    // CMake gives a link the flags of its compiles too.
    return argument.Is({"", "-o", "-MD", "-MMD", "-MP"}) || IsHostOptionUnderstood(argument);
  });
}

}  // namespace kiln::compile
