#include "compile/text/head.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/text.h"
#include "compile/text/preprocessed.h"
#include "prune/line_marker.h"

namespace kiln::compile {
namespace {

// What a macro of unknown state is defined as. In a condition it is an error, and anywhere else it
// shows in the output.
constexpr std::string_view kUnknown = "@__kiln_unknown_macro@";

bool IsPartOfName(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '$' || c > 127;
}

std::string_view NameAt(std::string_view text, std::size_t at) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t", at), text.size()));
  return {text.begin(), std::ranges::find_if_not(text, IsPartOfName)};
}

std::size_t EndOfLine(std::string_view text, std::size_t at) {
  return std::min(text.find('\n', at), text.size());
}

// Past the lines that backslashes join to it.
std::size_t EndOfJoinedLines(std::string_view text, std::size_t at) {
  std::size_t end = EndOfLine(text, at);
  while (end < text.size() && Trim(text.substr(at, end - at)).ends_with('\\')) {
    at = end + 1;
    end = EndOfLine(text, at);
  }
  return end;
}

// After the last include that is outside all conditions, or the #endif that closes it in.
std::size_t EndOfHead(std::string_view source) {
  std::size_t head_end = 0;
  int depth = 0;
  bool has_new_include = false;
  for (std::size_t at = 0; (at = source.find_first_not_of(" \t\r\n", at)) < source.size();) {
    if (source.substr(at).starts_with("/*")) {
      const std::size_t close = source.find("*/", at + 2);
      // A backslash could close it sooner.
      if (close == std::string_view::npos || Contains(source.substr(at, close - at), "*\\")) break;
      at = close + 2;
      continue;
    }
    const std::string_view line = source.substr(at, EndOfJoinedLines(source, at) - at);
    at += line.size();
    if (line.starts_with("//")) continue;
    const std::size_t comment = line.rfind("/*");
    const bool may_go_on = Contains(line, "R\"") ||
                           (comment < line.size() && !Contains(line.substr(comment + 2), "*/"));
    if (!line.starts_with('#') || may_go_on || at == source.size()) break;
    const std::string_view word = NameAt(line, 1);
    if (word == "if" || word == "ifdef" || word == "ifndef") {
      ++depth;
    } else if (word == "endif") {
      --depth;
    } else if (word == "include") {
      has_new_include = true;
    } else if (word != "define" && word != "undef" && word != "pragma" && word != "else" &&
               word != "elif" && word != "error") {
      break;
    }
    if (depth == 0 && std::exchange(has_new_include, false)) head_end = at + 1;
  }
  return head_end;
}

// Any `#` is taken for the start of a directive, and any doubt for a yes.
bool MayReadFilesOrRenumber(std::string_view rest) {
  for (std::size_t at = 0; (at = rest.find('#', at)) < rest.size();) {
    const std::string_view word = NameAt(rest, ++at);
    const std::string_view next = Trim(rest.substr(at, EndOfLine(rest, at) - at));
    const bool starts_line =
        Trim(rest.substr(0, at - 1).substr(rest.rfind('\n', at - 1) + 1)).empty();
    if (word.starts_with("include") || word == "import" || word == "embed" || word == "line" ||
        next.starts_with('/') || next.substr(word.size()).starts_with('\\') ||
        (starts_line && !word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) != 0)) {
      return true;
    }
  }
  return false;
}

bool HasLoneCarriageReturn(std::string_view text) {
  for (std::size_t at = 0; (at = text.find('\r', at)) < text.size();) {
    if (!text.substr(++at).starts_with('\n')) return true;
  }
  return false;
}

// They take state from the head that its definitions do not hold.
bool NamesHiddenState(std::string_view text) {
  return Contains(text, "pop_macro") || Contains(text, "__has_include") ||
         Contains(text, "__has_embed");
}

// In a condition, such a macro can ask after one whose state is not known.
bool UsesDefinedOperator(std::string_view definition) {
  if (!Contains(definition, "defined")) return false;
  for (std::size_t at = 0; at < definition.size();) {
    if (definition[at] == '"') {
      at = prune::EndOfLiteral(definition, at);
    } else if (definition[at] == '\'') {  // It may be a digit separator, or quote a quote.
      return true;
    } else {
      const std::string_view name = IsPartOfName(definition[at]) ? NameAt(definition, at) : "";
      if (name == "defined") return true;
      at += std::max<std::size_t>(name.size(), 1);
    }
  }
  return false;
}

// A raw string in a definition may span lines.
std::size_t EndOfDirective(std::string_view text, std::size_t at) {
  const std::size_t end = EndOfLine(text, at);
  if (!Contains(text.substr(at, end - at), "R\"")) return end;
  while ((at = text.find_first_of("\"'\n", at)) < text.size() && text[at] != '\n')
    at = prune::EndOfLiteral(text, at);
  return std::min(at, text.size());
}

class OutputSplitter {
 public:
  OutputSplitter(std::string_view source, int head_lines)
      : source_(prune::EscapeFileName(source)), head_lines_(head_lines) {}

  SplitOutput Run(const std::string& output) {
    const std::string_view text = output;
    result_.head.reserve(text.size());
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t hash = StartOfDirective(output, at);
      const std::size_t end = EndOfDirective(text, hash);
      TakeCode(text.substr(at, hash - at));
      if (hash < text.size()) TakeDirective(text.substr(hash, end - hash));
      at = end + 1;
    }
    if (Contains(result_.rest, kUnknown.substr(1, kUnknown.size() - 2)) || depth_ != 0)
      result_.rest_stands_alone = false;
    result_.definitions.append(last_flags_).append("\n");
    return std::move(result_);
  }

 private:
  std::string& Text() { return in_rest_ ? result_.rest : result_.head; }
  bool IsInSource() const { return depth_ == 0 && place_.file == source_; }

  // Both kinds of run begin the rest alike, at its first line that is not blank.
  void BeginRestIfDue() {
    if (in_rest_ || !IsInSource() || place_.line <= head_lines_) return;
    in_rest_ = true;
    prune::LineMarker{place_.line, place_.file, false, false, place_.flags}.AppendTo(result_.rest);
  }

  void TakeCode(std::string_view code) {
    if (!in_rest_ && IsInSource()) {
      const std::size_t first = code.find_first_not_of(" \n");
      const std::size_t blank = first < code.size() ? code.rfind('\n', first) + 1 : code.size();
      place_.line += static_cast<int>(std::ranges::count(code.substr(0, blank), '\n'));
      code.remove_prefix(blank);
      if (!code.empty()) BeginRestIfDue();
    }
    if (!in_rest_ && code.find_first_not_of(" \n") < code.size()) last_flags_ = place_.flags;
    Text() += code;
  }

  void TakeDirective(std::string_view line) {
    if (const std::optional<prune::LineMarker> marker = prune::LineMarker::Parse(line))
      return TakeMarker(*marker, line);
    BeginRestIfDue();
    const bool defines = line.starts_with("#define ") || line.starts_with("#undef ");
    if (defines && !in_rest_) NoteDefinition(line);
    if (!defines && !in_rest_ && IsInSource()) MarkPlace();
    if (!defines) Text() += line;
    if (!defines || in_rest_ || !IsInSource())
      Text().append(defines ? 1 + std::ranges::count(line, '\n') : 1, '\n');
    ++place_.line;
  }

  // The source's own blank lines and markers are left out of the head, since how they are printed
  // depends on what comes after them.
  void TakeMarker(const prune::LineMarker& marker, std::string_view line) {
    const bool was_in_source = IsInSource();
    if (marker.enters && !in_rest_ && was_in_source) MarkPlace();
    if (marker.enters && (in_rest_ || marker.file == source_)) result_.rest_stands_alone = false;
    depth_ += static_cast<int>(marker.enters) - static_cast<int>(marker.returns);
    place_ = marker;
    if (in_rest_ || !was_in_source || !IsInSource()) Text().append(line).append("\n");
  }

  void MarkPlace() {
    prune::LineMarker{place_.line, place_.file, false, false, place_.flags}.AppendTo(result_.head);
  }

  // Each follows a line with its origin: " 3" for a system header, " 3 4", "", or "-" for the
  // compiler and the command line, whose values are left out.
  void NoteDefinition(std::string_view line) {
    const bool is_given = depth_ == 0 && place_.file.starts_with('<');
    const std::string_view origin = is_given ? "-" : place_.flags;
    if (origin != origin_) result_.definitions.append(origin_ = origin).append("\n");
    const std::string_view name = NameAt(line, line.find(' '));
    const bool is_plain = !Contains(line, "\n") && !line.ends_with('\\') &&
                          !NamesHiddenState(line) && !UsesDefinedOperator(line);
    if (is_given || !is_plain) line = {line.begin(), name.end()};
    result_.definitions += line;
    if (!is_given && !is_plain) result_.definitions.append(" ").append(kUnknown);
    result_.definitions += '\n';
  }

  const std::string source_;
  const int head_lines_;
  SplitOutput result_;
  prune::LineMarker place_;  // Its line is counted only in the source itself.
  std::string_view origin_ = "?";
  std::string_view last_flags_;  // Of the head's last token. They end the definitions.
  int depth_ = 0;
  bool in_rest_ = false;
};

struct Macro {
  std::string_view name;
  std::string_view last;  // The last #define or #undef in a file.
  std::string_view origin;
  int definitions = 0;
};

std::vector<Macro> MacrosAtEnd(std::string_view definitions) {
  std::vector<Macro> macros;
  std::unordered_map<std::string_view, std::size_t> places(definitions.size() / 32);
  std::string_view origin;
  for (std::size_t at = 0; at < definitions.size();) {
    const std::string_view line = definitions.substr(at, EndOfLine(definitions, at) - at);
    at += line.size() + 1;
    if (!line.starts_with('#')) {
      origin = line;
      continue;
    }
    const std::string_view name = NameAt(line, line.find(' '));
    const auto [place, is_new] = places.try_emplace(name, macros.size());
    Macro& macro = is_new ? macros.emplace_back(Macro{name}) : macros[place->second];
    macro.definitions += static_cast<int>(line.starts_with("#define"));
    if (origin != "-") macro = {name, line, origin, macro.definitions};
  }
  return macros;
}

std::unordered_set<std::string_view> NamesIn(std::string_view text) {
  std::unordered_set<std::string_view> names;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (IsPartOfName(text[at])) at += names.insert(NameAt(text, at)).first->size();
  }
  return names;
}

}  // namespace

std::optional<SourceParts> SplitSource(std::string_view source) {
  const std::size_t end = EndOfHead(source);
  const std::string_view rest = source.substr(end);
  // Those are other ways to write `#`, a backslash and the end of a line.
  if (end == 0 || Contains(source, "%:") || Contains(source, "??") ||
      HasLoneCarriageReturn(source) || MayReadFilesOrRenumber(rest) || NamesHiddenState(rest)) {
    return std::nullopt;
  }
  const std::string_view head = source.substr(0, end);
  return SourceParts{std::string(head), std::string(rest),
                     static_cast<int>(std::ranges::count(head, '\n'))};
}

SplitOutput SplitPreprocessed(const std::string& output, std::string_view source, int head_lines) {
  return OutputSplitter(source, head_lines).Run(output);
}

std::optional<std::string> InputForRest(std::string_view definitions, std::string_view source,
                                        const SourceParts& parts) {
  const std::string joined = ReplaceAll(ReplaceAll(parts.rest, "\\\r\n", ""), "\\\n", "");
  const std::unordered_set<std::string_view> named = NamesIn(joined);
  std::string input = "# 1 \"<head>\" 3\n";
  std::string_view origin = " 3";
  const auto add_unknown = [&](std::string_view name) {
    input.append("#undef ").append(name).append("\n#define ").append(name).append(" ");
    input.append(kUnknown).append("\n");
    return !named.contains(name);
  };
  for (const char* name : {"__COUNTER__", "__BASE_FILE__", "__TIMESTAMP__"}) {
    if (!add_unknown(name)) return std::nullopt;
  }
  for (const Macro& macro : MacrosAtEnd(definitions)) {
    const bool is_undefined = macro.last.starts_with("#undef");
    if (macro.last.empty() || (is_undefined && macro.definitions == 0)) continue;
    if (macro.origin != origin)
      input.append("# 1 \"<head>\"").append(origin = macro.origin).append("\n");
    // pop_macro prints an #undef, or nothing, and then defines the macro in silence.
    if (is_undefined || macro.last.ends_with(kUnknown)) {
      if (!add_unknown(macro.name)) return std::nullopt;
      continue;
    }
    if (macro.definitions > 1) input.append("#undef ").append(macro.name).append("\n");
    input.append(macro.last).append("\n");
  }
  // How GCC prints a token depends on whether the one before came from a system header.
  definitions.remove_suffix(1);
  input.append("# 1 \"<head>\"")
      .append(definitions.substr(definitions.rfind('\n') + 1))
      .append("\n; ;\n");
  prune::LineMarker{parts.head_lines + 1, prune::EscapeFileName(source)}.AppendTo(input);
  return input + parts.rest;
}

}  // namespace kiln::compile
