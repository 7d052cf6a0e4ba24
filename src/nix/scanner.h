#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nix/value.h"

namespace kiln::nix {

struct Token {
  enum class Kind : std::uint8_t {
    kEnd,
    kName,
    kSymbol,  // A keyword, an operator or a bracket; also `"`, `''` and `${`.
    kInt,
    kFloat,
    kPath,        // Up to its first `${`, if it has one.
    kSearchPath,  // <nixpkgs>
    kUri,
  };

  Kind kind = Kind::kEnd;
  std::string_view text;
  Position position;

  bool Is(std::string_view symbol) const { return kind == Kind::kSymbol && text == symbol; }
};

// A run of characters in a string.
struct StringText {
  std::string text;
  bool escaped = false;  // Written as an escape, so never counted as indentation.
};

// Cuts a source into tokens on demand, since what a character means depends on whether the parser
// is inside a string. The longest match wins: `a/b` is a path and `x:x` a URI. Copy it to look
// further ahead.
class Scanner {
 public:
  explicit Scanner(const Source& source) : source_(&source), text_(source.text) {}

  const Token& Peek();
  Token Next();
  // Just past the last thing taken.
  Position position() const { return {source_, static_cast<std::uint32_t>(at_)}; }

  // The rest work on raw characters. Nothing is returned at a `${` or at the closing quote.
  bool TakeRaw(std::string_view text);
  std::optional<StringText> TakeQuotedText(Position start);
  std::optional<StringText> TakeIndentedText(Position start);
  std::string_view TakePathText();
  void SkipBlankFirstLine();

 private:
  char At(size_t index) const { return index < text_.size() ? text_[index] : '\0'; }
  bool LooksAt(std::string_view text) const { return text_.substr(at_).starts_with(text); }
  size_t SkipTrivia(size_t from) const;
  Token Scan() const;

  const Source* source_;
  std::string_view text_;
  size_t at_ = 0;
  std::optional<Token> peeked_;
};

}  // namespace kiln::nix
