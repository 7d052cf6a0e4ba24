#include "compile/text/preprocessed.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "prune/line_marker.h"

namespace kiln::compile {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// A quote is one if the word before it is a number.
bool IsDigitSeparator(std::string_view text, std::size_t quote) {
  std::size_t word = quote;
  while (word > 0 && (std::isalnum(static_cast<unsigned char>(text[word - 1])) != 0 ||
                      text[word - 1] == '\'')) {
    --word;
  }
  return IsDigit(text[word]);
}

// Steps over the code from `at` to the next line that starts with '#' outside any literal.
std::size_t SkipCode(std::string_view text, std::size_t at, bool& names_other_files) {
  for (; at < text.size(); ++at) {
    at += std::strcspn(text.data() + at, "#\"'");
    if (at >= text.size()) break;
    if (text[at] == '#' && (at == 0 || text[at - 1] == '\n')) return at;
    if (text[at] != '"' && text[at] != '\'') continue;
    if (text[at] == '\'' && IsDigitSeparator(text, at)) continue;
    const std::string_view literal = text.substr(at, prune::EndOfLiteral(text, at) - at);
    if (Contains(literal, ".incbin") || Contains(literal, ".include ")) names_other_files = true;
    at += literal.size() - 1;
  }
  return text.size();
}

class MarkerMapper {
 public:
  MarkerMapper(const PathMap& map, bool relative_names, MappedText& result)
      : map_(map), relative_names_(relative_names), result_(result) {}

  void Append(prune::LineMarker marker) {
    File& file = Find(marker.file);
    if ((marker.enters || result_.files.empty()) && !std::exchange(file.listed, true)) {
      result_.files.push_back({file.path, marker.flags.starts_with(" 3")});
    }
    marker.file = file.mapped;
    marker.AppendTo(result_.text);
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
  MappedText& result_;
  std::unordered_map<std::string_view, File> files_;
};

// `#pragma pack(push, PACKING)` expands a macro, and `#pragma GCC target("avx2")` defines some. The
// compiler's own headers are written not to depend on that.
bool IsPragmaOnMacros(std::string_view line, bool in_system_file) {
  const Strings words = SplitAny(line, " \t(),");
  if (words.size() < 3 || words[0] != "#pragma") return false;
  const auto is_plain = [](const std::string& word) {
    return IsDigit(word[0]) || word == "push" || word == "pop";
  };
  if (words[1] == "pack") return !std::all_of(words.begin() + 2, words.end(), is_plain);
  return !in_system_file && (Argument{words[1]}.Is({"weak", "redefine_extname", "align"}) ||
                             (words[1] == "GCC" && Argument{words[2]}.Is({"target", "optimize"})));
}

}  // namespace

std::size_t StartOfDirective(const std::string& text, std::size_t at) {
  bool unused = false;
  return SkipCode(text, at, unused);
}

MappedText MapPreprocessed(const std::string& whole, const PathMap& map, bool relative_names) {
  const std::string_view text = whole;  // Its final NUL stops strcspn.
  MappedText result;
  MarkerMapper mapper(map, relative_names, result);
  result.text.reserve(text.size());
  bool in_system_file = false;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t hash = SkipCode(text, at, result.names_other_files);
    const std::size_t end = std::min(text.find('\n', hash), text.size());
    const std::string_view line = text.substr(hash, end - hash);
    result.text += text.substr(at, hash - at);
    at = end + 1;
    if (const std::optional<prune::LineMarker> marker = prune::LineMarker::Parse(line)) {
      in_system_file = marker->flags.starts_with(" 3");
      mapper.Append(*marker);
    } else if (!line.empty()) {
      if (line.starts_with("#embed")) result.names_other_files = true;
      if (IsPragmaOnMacros(line, in_system_file)) result.has_pragma_on_macros = true;
      result.text.append(line).append("\n");
    }
  }
  return result;
}

Digest DigestOfDeclarations(std::string_view text, const prune::ZoneOfFile& zone_of) {
  Hasher hasher;
  std::unordered_map<std::string_view, bool> own_files;
  bool is_own = true;
  std::string head;  // Of the declaration so far.
  int depth = 0;     // In bodies.
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const bool is_directive = c == '#' && (at == 0 || text[at - 1] == '\n');
    if (is_directive || (!is_own && c != '\n')) {
      const std::size_t end = std::min(text.find('\n', at), text.size());
      if (const auto marker = prune::LineMarker::Parse(text.substr(at, end - at))) {
        const auto [known, is_new] = own_files.try_emplace(marker->file);
        if (is_new) known->second = zone_of(marker->file) == prune::Zone::kKept;
        is_own = known->second;
      }
      at = end;
    } else if (c == '"' || (c == '\'' && !IsDigitSeparator(text, at))) {
      const std::size_t end = prune::EndOfLiteral(text, at);
      if (depth == 0) head += text.substr(at, end - at);
      at = end - 1;
    } else if (depth > 0) {
      depth += (c == '{') - (c == '}');
    } else if (c == '{' || c == '}' || c == ';') {
      const bool opens_scope = head.starts_with("namespace") ||
                               head.starts_with("inlinenamespace") || head == "extern\"C\"" ||
                               head == "extern\"C++\"";
      depth = c == '{' && !opens_scope ? 1 : 0;
      hasher.Update(std::exchange(head, ""));
    } else if (static_cast<unsigned char>(c) > ' ') {
      head += c;
    }
  }
  return hasher.Finish();
}

PreprocessorMessages ReadPreprocessorMessages(std::string_view printed) {
  constexpr std::string_view kEnd = "End of search list.\n";
  const std::size_t end = printed.find(kEnd);
  if (end == kNowhere) return {.diagnostics = std::string(printed)};
  PreprocessorMessages messages{.diagnostics = std::string(printed.substr(end + kEnd.size()))};
  bool in_list = false;
  for (const std::string& line : SplitLines(printed.substr(0, end))) {
    if (in_list && line.starts_with(' ')) messages.folders.push_back(line.substr(1));
    in_list = in_list || line.starts_with("#include <");
  }
  return messages;
}

}  // namespace kiln::compile
