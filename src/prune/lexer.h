#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "prune/symbols.h"
#include "prune/terms.h"

namespace kiln::prune {

// The position of a token in Tokens::list.
using Index = std::uint32_t;

struct Token {
  Symbol symbol;
  std::uint32_t offset;
  Index match;  // For an opening bracket, the one that closes it.
};

// A line that starts with '#', without its newline.
struct Directive {
  std::uint32_t begin;
  std::uint32_t end;
};

// `operator<<` is the one name "operator <<", and a literal's suffix is a name of its own after
// it: `5ms` uses `""ms`. `>>` is two tokens.
struct Tokens {
  std::string_view text;
  SymbolTable symbols;
  std::vector<Token> list;  // With kEnd at index 0 and, several times, at the end.
  Index end = 0;            // The first of those at the end.
  std::vector<Directive> directives;
  std::vector<Symbol> pragma_names;  // Those that a pragma may refer to.
  std::vector<Index> pinned;         // Each comes after a pragma whose reach we do not know.
  std::vector<std::pair<Index, Zone>> zone_changes;

  Symbol operator[](Index index) const { return list[index].symbol; }
  // The index after the token, or after the whole group if it opens one.
  Index After(Index index) const {
    return (list[index].match != 0 ? list[index].match : index) + 1;
  }
  // Tells apart the keywords that share a symbol.
  bool IsSpelled(Index index, std::string_view keyword) const {
    return !IsName(list[index].symbol) && text.substr(list[index].offset).starts_with(keyword);
  }
  // kKept if any token in the range is, or is pinned.
  Zone ZoneOf(Index begin, Index end) const;
};

// Nothing if the brackets do not match, nest too deeply, or the text is 4 GB or more.
std::optional<Tokens> Tokenize(std::string_view text, const ZoneOfFile& zone_of);

// What a directive other than a line marker applies to.
enum class PragmaScope {
  kNext,     // The declaration or statement after it, with which it is dropped.
  kStacked,  // All that follows, until a pop. It names no declaration.
  kFile,     // All that follows, or we do not know.
};

PragmaScope ScopeOfDirective(std::string_view directive);

}  // namespace kiln::prune
