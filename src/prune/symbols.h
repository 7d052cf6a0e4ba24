#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::prune {

// A kind of token, or one name. A punctuator of one character is that character, and keywords
// that the pruner treats alike share a value.
using Symbol = std::uint32_t;

enum : Symbol {
  kEnd = 0,
  kScope = 128,  // ::
  kArrow,
  kEllipsis,
  kAndAnd,
  kOrOr,
  kPunctuator,  // Any other of several characters.
  kLiteral,
  kKeyword,  // Any keyword that is not listed below.
  kCast,
  kTypeWord,
  kAuto,
  kConst,
  kQualifier,  // volatile, restrict and specifiers that change nothing for us.
  kTypeof,     // A type, from an operand in parentheses.
  kAttribute,  // Takes an operand in parentheses.
  kExceptionSpec,
  kAsm,
  kAccess,
  kClassKey,
  kEnum,
  kConcept,
  kConstexpr,
  kConversion,  // `operator` before a type. Any other operator-id is one name.
  kExplicit,
  kExtern,
  kFriend,
  kInline,
  kNamespace,
  kRequires,
  kStatic,
  kStaticAssert,
  kTemplate,
  kTypedef,
  kTypename,
  kUsing,
  kVirtual,
  kFirstName,
};

constexpr bool IsName(Symbol symbol) { return symbol >= kFirstName; }

// Gives each spelling its Symbol.
class SymbolTable {
 public:
  SymbolTable();

  // `text` must outlive the table.
  Symbol Intern(std::string_view text);
  Symbol InternCopy(std::string text);
  Symbol Find(std::string_view text) const;  // kEnd if it never occurs.

  std::string_view Spelling(Symbol name) const { return spellings_[name]; }
  std::size_t size() const { return spellings_.size(); }
  // An overloadable operator, which is used without being named.
  bool IsOperator(Symbol name) const { return spellings_[name].starts_with("operator "); }

 private:
  struct Slot {
    std::string_view text;
    std::uint32_t hash = 0;
    Symbol symbol = kEnd;
  };

  std::size_t SlotOf(std::string_view text, std::uint32_t hash) const;
  void Add(std::string_view text, Symbol symbol);

  std::vector<Slot> slots_;
  std::size_t used_ = 0;
  std::vector<std::string_view> spellings_;
  std::deque<std::string> copies_;
};

}  // namespace kiln::prune
