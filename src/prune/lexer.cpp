#include "prune/lexer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>

#include "prune/line_marker.h"

namespace kiln::prune {
namespace {

constexpr std::size_t kMaxNesting = 1024;
constexpr int kEndTokens = 4;  // So that looking ahead needs no bounds check.

constexpr std::array<bool, 256> kWordChars = [] {
  std::array<bool, 256> table{};
  for (int c = 0; c < 256; ++c) {
    table[c] = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
               c == '_' || c == '$' || c == '\\' || c >= 0x80;
  }
  return table;
}();

// Longer ones first.
constexpr std::string_view kOperators[] = {
    "<=>", "<<=", ">>=", "->*", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "++",  "--",  "+=",  "-=",  "*=", "/=", "%=", "^=", "&=", "|=", "+",  "-",  "*",
    "/",   "%",   "^",   "&",   "|",  "~",  "!",  "=",  "<",  ">",  ","};

bool IsWordChar(char c) { return kWordChars[static_cast<unsigned char>(c)]; }
bool IsDecimal(char c) { return c >= '0' && c <= '9'; }
bool IsBlank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// The user-defined suffix of a number, or "".
std::string_view SuffixOf(std::string_view number) {
  const bool hex = number.starts_with("0x") || number.starts_with("0X");
  std::size_t at = hex || number.starts_with("0b") || number.starts_with("0B") ? 2 : 0;
  at = number.find_first_not_of(hex ? "0123456789abcdefABCDEF.'pP+-" : "0123456789.'eE+-", at);
  const std::string_view suffix = number.substr(std::min(at, number.size()));
  return suffix.find_first_not_of("uUlLfF") == std::string_view::npos ? "" : suffix;
}

class Lexer {
 public:
  Lexer(std::string_view text, const ZoneOfFile& zone_of) : text_(text), zone_of_(zone_of) {
    tokens_.text = text;
    tokens_.list.reserve(text.size() / 4 + kEndTokens + 1);
    tokens_.zone_changes.emplace_back(0, Zone::kKept);
    Add(kEnd, 0);
  }

  std::optional<Tokens> Run() {
    for (std::size_t at = 0; at < text_.size();) {
      const char c = text_[at];
      if (IsBlank(c)) {
        ++at;
      } else if (IsDecimal(c) || (c == '.' && IsDecimal(At(at + 1)))) {
        at = ReadNumber(at);
      } else if (IsWordChar(c)) {
        at = ReadWord(at);
      } else if (c == '"' || c == '\'') {
        at = ReadQuoted(at, at);
      } else if (c == '#' && (at == 0 || text_[at - 1] == '\n')) {
        at = ReadDirective(at);
      } else {
        at = ReadPunctuator(at);
        if (!balanced_) return std::nullopt;
      }
    }
    if (!open_.empty()) return std::nullopt;
    tokens_.end = tokens_.list.size();
    for (int i = 0; i < kEndTokens; ++i) Add(kEnd, text_.size());
    return std::move(tokens_);
  }

 private:
  char At(std::size_t at) const { return at < text_.size() ? text_[at] : '\0'; }

  void Add(Symbol symbol, std::size_t at) {
    tokens_.list.push_back({symbol, static_cast<std::uint32_t>(at), 0});
  }

  std::string_view WordAt(std::size_t at) const {
    std::size_t end = at;
    while (end < text_.size() && IsWordChar(text_[end])) ++end;
    return {text_.data() + at, end - at};
  }

  std::size_t SkipBlanks(std::size_t at) const {
    while (IsBlank(At(at))) ++at;
    return at;
  }

  void AddSuffix(std::string_view suffix, std::size_t at) {
    if (!suffix.empty()) Add(tokens_.symbols.InternCopy("\"\"" + std::string(suffix)), at);
  }

  std::size_t ReadWord(std::size_t at) {
    const std::string_view word = WordAt(at);
    const std::size_t end = at + word.size();
    if ((At(end) == '"' || At(end) == '\'') && word.size() <= 3 &&
        word.find_first_not_of("LuU8R") == std::string_view::npos) {
      return ReadQuoted(at, end);
    }
    const Symbol symbol = tokens_.symbols.Intern(word);
    if (symbol == kConversion) return ReadOperator(at, SkipBlanks(end));
    Add(symbol, at);
    return end;
  }

  std::size_t ReadOperator(std::size_t keyword, std::size_t at) {
    const auto add = [&](std::string_view name, std::size_t end) {
      Add(tokens_.symbols.InternCopy("operator " + std::string(name)), keyword);
      return end;
    };
    const std::string_view rest = text_.substr(at);
    if (rest.starts_with("\"\"")) {
      const std::string_view suffix = WordAt(SkipBlanks(at + 2));
      AddSuffix(suffix, keyword);
      return SkipBlanks(at + 2) + suffix.size();
    }
    const auto after_pair = [&](std::size_t from, char open, char close) -> std::size_t {
      const std::size_t second = SkipBlanks(from + 1);
      return At(from) == open && At(second) == close ? second + 1 : 0;
    };
    if (const std::size_t end = after_pair(at, '(', ')')) return add("()", end);
    if (const std::size_t end = after_pair(at, '[', ']')) return add("[]", end);
    if (const std::string_view word = WordAt(at);
        word == "new" || word == "delete" || word == "co_await") {
      const std::size_t end = at + word.size();
      return add(word, std::max(end, after_pair(SkipBlanks(end), '[', ']')));
    }
    for (const std::string_view name : kOperators) {
      if (rest.starts_with(name)) return add(name, at + name.size());
    }
    Add(kConversion, keyword);
    return at;
  }

  std::size_t ReadNumber(std::size_t at) {
    std::size_t end = at + 1;
    for (;; ++end) {
      const char c = At(end);
      const char before = static_cast<char>(text_[end - 1] | 0x20);
      const bool sign = (c == '+' || c == '-') && (before == 'e' || before == 'p');
      if (!IsWordChar(c) && c != '.' && !sign && !(c == '\'' && IsWordChar(At(end + 1)))) break;
    }
    Add(kLiteral, at);
    if (!IsDecimal(text_[end - 1]) || end - at > 2)
      AddSuffix(SuffixOf(text_.substr(at, end - at)), at);
    return end;
  }

  std::size_t ReadQuoted(std::size_t at, std::size_t quote) {
    const std::size_t end = EndOfLiteral(text_, quote);
    Add(kLiteral, at);
    const std::string_view suffix = WordAt(end);
    if (At(end + suffix.size()) == '"') return end;  // The prefix of the next literal.
    AddSuffix(suffix, end);
    return end + suffix.size();
  }

  std::size_t ReadPunctuator(std::size_t at) {
    const char c = text_[at];
    const char next = At(at + 1);
    const auto add = [&](Symbol symbol, std::size_t size) {
      Add(symbol, at);
      return at + size;
    };
    switch (c) {
      case '(':
      case '[':
      case '{':
        open_.push_back(tokens_.list.size());
        balanced_ = open_.size() <= kMaxNesting;
        return add(c, 1);
      case ')':
      case ']':
      case '}': {
        const Symbol opener = c == ')' ? '(' : c - 2;
        balanced_ = !open_.empty() && tokens_[open_.back()] == opener;
        if (!balanced_) return at;
        tokens_.list[open_.back()].match = tokens_.list.size();
        open_.pop_back();
        return add(c, 1);
      }
      case ':': return next == ':' ? add(kScope, 2) : add(c, 1);
      case '.': return next == '.' && At(at + 2) == '.' ? add(kEllipsis, 3) : add(c, 1);
      case ',':
      case ';': return add(c, 1);
      default: break;
    }
    if (c == '<' && next == '%') balanced_ = false;  // A digraph.
    if (c == '\0') balanced_ = false;                // It would pass for kEnd.
    if (c == '-' && next == '>') return At(at + 2) == '*' ? add(kPunctuator, 3) : add(kArrow, 2);
    if (c == '&' && next == '&') return add(kAndAnd, 2);
    if (c == '|' && next == '|') return add(kOrOr, 2);
    if (c == '<' && next == '=' && At(at + 2) == '>') return add(kPunctuator, 3);
    if (next == '=' || (next == c && (c == '<' || c == '-'))) return add(kPunctuator, 2);
    return add(c, 1);
  }

  std::size_t ReadDirective(std::size_t at) {
    const std::size_t end = std::min(text_.find('\n', at), text_.size());
    const std::string_view line = text_.substr(at, end - at);
    tokens_.directives.push_back({static_cast<std::uint32_t>(at), static_cast<std::uint32_t>(end)});
    if (const std::optional<LineMarker> marker = LineMarker::Parse(line)) {
      const auto [known, is_new] = zones_.try_emplace(marker->file);
      if (is_new) known->second = zone_of_(UnescapeFileName(marker->file));
      auto& changes = tokens_.zone_changes;
      if (changes.back().first == tokens_.list.size()) changes.pop_back();
      if (changes.back().second != known->second)
        changes.emplace_back(tokens_.list.size(), known->second);
    } else if (const PragmaScope scope = ScopeOfDirective(line); scope != PragmaScope::kStacked) {
      if (scope == PragmaScope::kFile && line.starts_with("#pragma")) {
        tokens_.pinned.push_back(tokens_.list.size());
      }
      for (std::size_t word = at; word < end; word += WordAt(word).size() + 1) {
        if (IsWordChar(text_[word]))
          tokens_.pragma_names.push_back(tokens_.symbols.Intern(WordAt(word)));
      }
    }
    return end;
  }

  std::string_view text_;
  const ZoneOfFile& zone_of_;
  Tokens tokens_;
  std::vector<Index> open_;
  bool balanced_ = true;
  std::unordered_map<std::string_view, Zone> zones_;
};

}  // namespace

Zone Tokens::ZoneOf(Index begin, Index end) const {
  const auto pin = std::ranges::lower_bound(pinned, begin);
  if (pin != pinned.end() && *pin < end) return Zone::kKept;
  auto change = std::ranges::upper_bound(zone_changes, begin, {}, &std::pair<Index, Zone>::first);
  const Zone first = (change - 1)->second;
  for (; change != zone_changes.end() && change->first < end; ++change) {
    if (change->second == Zone::kKept) return Zone::kKept;
  }
  return first;
}

std::optional<Tokens> Tokenize(std::string_view text, const ZoneOfFile& zone_of) {
  if (text.size() >= std::numeric_limits<std::uint32_t>::max() - 16) return std::nullopt;
  return Lexer(text, zone_of).Run();
}

PragmaScope ScopeOfDirective(std::string_view directive) {
  constexpr std::string_view kPragma = "#pragma ";
  if (!directive.starts_with(kPragma)) return PragmaScope::kFile;
  directive.remove_prefix(
      std::min(directive.size(), directive.find_first_not_of(' ', kPragma.size())));
  const auto is_one_of = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return directive.starts_with(start); });
  };
  if (is_one_of({"GCC diagnostic", "clang diagnostic", "nv_diag", "GCC visibility",
                 "GCC push_options", "GCC pop_options", "GCC target", "GCC optimize"})) {
    return PragmaScope::kStacked;
  }
  const bool opens_region =
      is_one_of({"omp declare", "omp end", "omp begin", "omp requires", "omp threadprivate",
                 "omp assumes", "omp allocate", "acc declare", "acc routine"});
  const bool binds = is_one_of({"unroll", "nounroll", "nv_exec_check_disable", "hd_warning_disable",
                                "nv_abi", "omp ", "acc ", "GCC unroll", "GCC ivdep", "GCC novector",
                                "ivdep", "clang loop", "vector", "simd", "loop"});
  return binds && !opens_region ? PragmaScope::kNext : PragmaScope::kFile;
}

}  // namespace kiln::prune
