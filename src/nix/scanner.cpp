#include "nix/scanner.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "nix/syntax.h"

namespace kiln::nix {
namespace {

constexpr std::array<std::string_view, 9> kKeywords = {"if",  "then", "else", "assert", "with",
                                                       "let", "in",   "rec",  "inherit"};
constexpr std::array<std::string_view, 12> kLongSymbols = {"...", "==", "!=", "<=", ">=", "&&",
                                                           "||",  "->", "//", "++", "${", "''"};

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsWordOr(char c, std::string_view others) {
  return IsLetter(c) || IsDigit(c) || others.find(c) != std::string_view::npos;
}

// The end of the run of letters, digits and `others` that starts at `from`.
size_t WordEnd(std::string_view text, size_t from, std::string_view others) {
  while (from < text.size() && IsWordOr(text[from], others)) ++from;
  return from;
}

size_t DigitsEnd(std::string_view text, size_t from) {
  while (from < text.size() && IsDigit(text[from])) ++from;
  return from;
}

bool HasAt(std::string_view text, size_t index, std::string_view part) {
  return index <= text.size() && text.substr(index).starts_with(part);
}

// Each of these gives the length of that kind of token at the start of `text`, or 0.

size_t NameLength(std::string_view text) {
  return IsLetter(text[0]) || text[0] == '_' ? WordEnd(text, 0, "_'-") : 0;
}

size_t FloatLength(std::string_view text) {
  const size_t dot = DigitsEnd(text, 0);
  if (!HasAt(text, dot, ".")) return 0;
  const size_t end = DigitsEnd(text, dot + 1);
  if ((dot == 0 || text[0] == '0') && (dot > 1 || end == dot + 1)) return 0;
  if (!HasAt(text, end, "e") && !HasAt(text, end, "E")) return end;
  const size_t digits = end + (HasAt(text, end + 1, "-") || HasAt(text, end + 1, "+") ? 2 : 1);
  return DigitsEnd(text, digits) > digits ? DigitsEnd(text, digits) : end;
}

size_t PathLength(std::string_view text) {
  const size_t head = text[0] == '~' ? 1 : WordEnd(text, 0, "._-+");
  size_t end = head;
  while (HasAt(text, end, "/")) {
    const size_t next = WordEnd(text, end + 1, "._-+");
    if (next == end + 1) return end > head || HasAt(text, next, "${") ? next : 0;
    end = next;
  }
  return end > head ? end : 0;
}

size_t SearchPathLength(std::string_view text) {
  if (text[0] != '<') return 0;
  const size_t end = WordEnd(text, 1, "._-+/");
  return end > 1 && HasAt(text, end, ">") ? end + 1 : 0;
}

size_t UriLength(std::string_view text) {
  if (!IsLetter(text[0])) return 0;
  const size_t colon = WordEnd(text, 0, "+-.");
  if (!HasAt(text, colon, ":")) return 0;
  const size_t end = WordEnd(text, colon + 1, "%/?:@&=+$,-_.!~*'");
  return end > colon + 1 ? end : 0;
}

size_t SymbolLength(std::string_view text) {
  for (const std::string_view symbol : kLongSymbols) {
    if (text.starts_with(symbol)) return symbol.size();
  }
  return 1;
}

char Unescape(char c) {
  switch (c) {
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    default: return c;
  }
}

}  // namespace

size_t Scanner::SkipTrivia(size_t from) const {
  while (from < text_.size()) {
    if (Contains(" \t\r\n", text_.substr(from, 1))) {
      ++from;
    } else if (text_[from] == '#') {
      from = std::min(text_.find_first_of("\r\n", from), text_.size());
    } else if (HasAt(text_, from, "/*")) {
      const size_t end = text_.find("*/", from + 2);
      if (end == std::string_view::npos) {
        ThrowSyntaxError({source_, static_cast<std::uint32_t>(from)}, "this comment never ends");
      }
      from = end + 2;
    } else {
      break;
    }
  }
  return from;
}

Token Scanner::Scan() const {
  const size_t start = SkipTrivia(at_);
  const std::string_view rest = text_.substr(start);
  Token token{.position = {source_, static_cast<std::uint32_t>(start)}};
  if (rest.empty()) return token;

  const auto consider = [&](Token::Kind kind, size_t length) {
    if (length <= token.text.size()) return;
    token.kind = kind;
    token.text = rest.substr(0, length);
  };
  consider(Token::Kind::kName, NameLength(rest));
  consider(Token::Kind::kInt, DigitsEnd(rest, 0));
  consider(Token::Kind::kFloat, FloatLength(rest));
  consider(Token::Kind::kPath, PathLength(rest));
  consider(Token::Kind::kSearchPath, SearchPathLength(rest));
  consider(Token::Kind::kUri, UriLength(rest));
  consider(Token::Kind::kSymbol, SymbolLength(rest));
  if (std::ranges::find(kKeywords, token.text) != kKeywords.end()) {
    token.kind = Token::Kind::kSymbol;
  }
  return token;
}

const Token& Scanner::Peek() {
  if (!peeked_) peeked_ = Scan();
  return *peeked_;
}

Token Scanner::Next() {
  const Token token = Peek();
  peeked_.reset();
  at_ = token.position.offset + token.text.size();
  return token;
}

bool Scanner::TakeRaw(std::string_view text) {
  if (!LooksAt(text)) return false;
  at_ += text.size();
  return true;
}

std::optional<StringText> Scanner::TakeQuotedText(Position start) {
  std::string text;
  while (!LooksAt("\"") && !LooksAt("${")) {
    if (at_ >= text_.size()) ThrowSyntaxError(start, "this string never ends");
    if (TakeRaw("$$")) {
      text += "$$";
    } else if (At(at_) == '\\' && at_ + 1 < text_.size()) {
      text += Unescape(At(at_ + 1));
      at_ += 2;
    } else if (TakeRaw("\r\n") || TakeRaw("\r")) {
      text += '\n';
    } else {
      text += text_[at_++];
    }
  }
  if (text.empty()) return std::nullopt;
  return StringText{text};
}

std::optional<StringText> Scanner::TakeIndentedText(Position start) {
  if (TakeRaw("'''")) return StringText{"''", true};
  if (TakeRaw("''$")) return StringText{"$", true};
  if (at_ + 3 < text_.size() && TakeRaw("''\\")) {
    return StringText{std::string(1, Unescape(text_[at_++])), true};
  }
  const size_t begin = at_;
  while (!LooksAt("''") && !LooksAt("${")) {
    if (at_ >= text_.size()) ThrowSyntaxError(start, "this string never ends");
    if (!TakeRaw("$$")) ++at_;
  }
  if (at_ == begin) return std::nullopt;
  return StringText{std::string(text_.substr(begin, at_ - begin))};
}

std::string_view Scanner::TakePathText() {
  const size_t begin = at_;
  at_ = WordEnd(text_, at_, "._-+/");
  return text_.substr(begin, at_ - begin);
}

void Scanner::SkipBlankFirstLine() {
  const size_t end = text_.find_first_not_of(' ', at_);
  if (At(end) == '\n') at_ = end + 1;
}

}  // namespace kiln::nix
