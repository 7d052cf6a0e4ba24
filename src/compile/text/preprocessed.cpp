#include "compile/text/preprocessed.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <unordered_map>

#include "compile/cache/reads.h"
#include "compile/command/unsupported.h"
#include "prune/line_marker.h"

namespace kiln::compile {
namespace {

constexpr auto kNowhere = std::string_view::npos;

// Several times faster than string_view::find on megabytes.
std::size_t FindFast(std::string_view text, std::string_view part, std::size_t from = 0) {
  const void* at = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return at == nullptr ? kNowhere : static_cast<const char*>(at) - text.data();
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Whether a literal may come from __TIME__, __DATE__ or __TIMESTAMP__.
bool LooksLikeTime(std::string_view literal) {
  std::string shape(literal.substr(0, 28));
  std::ranges::replace_if(shape, IsDigit, '9');
  return Contains(shape, "99:99:99") || shape.ends_with("9 9999\"");
}

// Steps over the code from `at` to the next line that starts with '#' outside any literal.
std::size_t SkipCode(std::string_view text, std::size_t at, IncludeTrace& trace) {
  for (; at < text.size(); ++at) {
    at += std::strcspn(text.data() + at, "#\"'");
    if (at >= text.size()) break;
    if (text[at] == '#' && (at == 0 || text[at - 1] == '\n')) return at;
    if (text[at] != '"' && text[at] != '\'') continue;
    if (text[at] == '\'') {  // A digit separator, if the word before it is a number.
      std::size_t word = at;
      while (word > 0 && (std::isalnum(static_cast<unsigned char>(text[word - 1])) != 0 ||
                          text[word - 1] == '\'')) {
        --word;
      }
      if (IsDigit(text[word])) continue;
    }
    const std::string_view literal = text.substr(at, prune::EndOfLiteral(text, at) - at);
    if (Contains(literal, ".incbin") || Contains(literal, ".include ")) {
      throw Unsupported("its inline assembly reads another file");
    }
    trace.has_time_literal = trace.has_time_literal || LooksLikeTime(literal);
    at += literal.size() - 1;
  }
  return text.size();
}

class MarkerMapper {
 public:
  MarkerMapper(const PathMap& map, bool relative_names, IncludeTrace& trace)
      : map_(map), relative_names_(relative_names), trace_(trace) {}

  void Append(prune::LineMarker marker, std::string& text) {
    File& file = Find(marker.file);
    if (marker.enters || open_.empty()) {
      open_.push_back(&file);
      if (!std::exchange(file.listed, true)) {
        trace_.files.push_back({file.path, marker.flags.starts_with(" 3")});
      }
    }
    if (marker.returns && open_.size() > 1) open_.pop_back();
    marker.file = file.mapped;
    marker.AppendTo(text);
  }

  void NoteInclude(std::string_view line) {
    const std::size_t open = line.find_first_of("<\"");
    if (open == kNowhere || open_.empty()) return;
    const bool quoted = line[open] == '"';
    const std::size_t close = line.find(quoted ? '"' : '>', open + 1);
    trace_.includes.insert({quoted ? FolderOf(open_.back()->path) : "",
                            std::string(line.substr(open + 1, close - open - 1)),
                            line.starts_with("#include_next")});
  }

 private:
  struct File {
    std::string path;
    std::string mapped;
    bool listed = false;
  };

  File& Find(std::string_view escaped) {
    const auto [entry, is_new] = files_.try_emplace(escaped);
    File& file = entry->second;
    if (!is_new) return file;
    file.path = prune::UnescapeFileName(escaped);
    file.listed = escaped.starts_with('<');  // <built-in> and the like.
    file.mapped = prune::EscapeFileName(file.listed ? file.path : map_.Anchor(file.path));
    if (relative_names_ && file.mapped.starts_with(PathMap::kPrefix)) file.mapped.erase(0, 1);
    return file;
  }

  const PathMap& map_;
  bool relative_names_;
  IncludeTrace& trace_;
  std::unordered_map<std::string_view, File> files_;
  std::vector<const File*> open_;
};

// Whether a condition applies __has_include to a macro, which any header may have defined.
bool TestsMacro(std::string_view directive) {
  constexpr std::string_view kTest = "__has_include";
  for (std::size_t at = 0; (at = directive.find(kTest, at)) != kNowhere; at += kTest.size()) {
    const std::size_t open = directive.find_first_not_of("_next \t", at + kTest.size());
    if (open == kNowhere || directive[open] != '(') continue;
    const std::string_view operand = Trim(directive.substr(open + 1));
    if (!operand.starts_with('<') && !operand.starts_with('"')) return true;
  }
  return false;
}

// Adds each <name> or "name" in a condition, or in a #define that stands for one or tests one.
void FindTestedNames(std::string_view directive, Strings& names) {
  const auto is_path = [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 || std::string_view("_./+-").find(c) != kNowhere;
  };
  if (directive.starts_with("define") && !Contains(ToLower(directive), "has_include")) {
    const Strings words = SplitAny(directive, " \t\r\n\\");
    if (words.size() < 3 || (words[2][0] != '<' && words[2][0] != '"')) return;
  }
  for (std::size_t at = 0; (at = directive.find_first_of("<\"", at)) != kNowhere; ++at) {
    const std::size_t close = directive.find(directive[at] == '<' ? '>' : '"', at + 1);
    if (close == kNowhere) continue;
    const std::string_view name = directive.substr(at + 1, close - at - 1);
    if (name.empty() || !std::ranges::all_of(name, is_path)) continue;
    names.emplace_back(name);
    at = close;
  }
}

}  // namespace

std::string MapPreprocessed(const std::string& whole, const PathMap& map, bool relative_names,
                            IncludeTrace& trace) {
  const std::string_view text = whole;  // Its final NUL stops strcspn.
  MarkerMapper mapper(map, relative_names, trace);
  std::string mapped;
  mapped.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t hash = SkipCode(text, at, trace);
    const std::size_t end = std::min(text.find('\n', hash), text.size());
    const std::string_view line = text.substr(hash, end - hash);
    mapped += text.substr(at, hash - at);
    at = end + 1;
    if (const std::optional<prune::LineMarker> marker = prune::LineMarker::Parse(line)) {
      mapper.Append(*marker, mapped);
    } else if (line.starts_with("#include") || line.starts_with("#import")) {
      mapper.NoteInclude(line);
      mapped += '\n';
    } else if (line.starts_with("#embed")) {
      throw Unsupported("it embeds another file");
    } else if (!line.empty()) {
      mapped.append(line).append("\n");
    }
  }
  return mapped;
}

std::string TakeSearchList(std::string_view diagnostics, IncludeTrace& trace) {
  constexpr std::string_view kEnd = "End of search list.\n";
  constexpr std::string_view kMissing = "ignoring nonexistent directory \"";
  const std::size_t end = diagnostics.find(kEnd);
  if (end == kNowhere) throw Unsupported("the preprocessor did not list its search path");
  Strings* list = nullptr;
  for (const std::string& line : SplitLines(diagnostics.substr(0, end))) {
    if (line.starts_with(kMissing)) {  // Its place in the order is unknown, so it goes first.
      trace.folders.push_back(line.substr(kMissing.size(), line.size() - kMissing.size() - 1));
      trace.quote_folders.push_back(trace.folders.back());
    } else if (line.starts_with("#include ")) {
      list = Contains(line, "\"...\"") ? &trace.quote_folders : &trace.folders;
    } else if (list != nullptr && line.starts_with(' ')) {
      list->push_back(line.substr(1));
    }
  }
  return std::string(diagnostics.substr(end + kEnd.size()));
}

HeaderFacts ScanHeader(std::string_view text) {
  HeaderFacts facts{.uses_clock = FindFast(text, "__DATE__") != kNowhere ||
                                  FindFast(text, "__TIME") != kNowhere};
  for (std::size_t at = 0; (at = text.find('#', at)) != kNowhere;) {
    std::size_t end = at;
    do {
      end = std::min(text.find('\n', end + 1), text.size());
    } while (end < text.size() && (text[end - 1] == '\\' || text.substr(0, end).ends_with("\\\r")));
    const std::string_view directive = Trim(text.substr(at + 1, end - at - 1));
    const bool may_test = directive.starts_with("if") || directive.starts_with("elif") ||
                          directive.starts_with("define");
    if (may_test && !directive.starts_with("define") && TestsMacro(directive))
      facts.tests_macro = true;
    if (may_test && directive.find_first_of("<\"") != kNowhere) {
      FindTestedNames(directive, facts.tested_names);
    }
    at = end;
  }
  return facts;
}

}  // namespace kiln::compile
