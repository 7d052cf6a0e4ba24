#include "prune/symbols.h"

#include <algorithm>
#include <utility>

namespace kiln::prune {
namespace {

constexpr std::pair<Symbol, std::string_view> kKeywords[] = {
    {kKeyword,
     "alignof __alignof __alignof__ break case catch co_await co_return co_yield "
     "continue default delete do else false for goto if new nullptr "
     "return sizeof switch this true try typeid while not not_eq bitand bitor compl "
     "xor and_eq or_eq xor_eq __null __real__ __imag__ __real __imag"},
    {kCast, "const_cast dynamic_cast reinterpret_cast static_cast"},
    {kAndAnd, "and"},
    {kOrOr, "or"},
    {kTypeWord,
     "void bool char wchar_t char16_t char32_t short int long signed __signed __signed__ unsigned "
     "float double __int128 _Complex __complex __complex__"},
    {kAuto, "auto"},
    {kConst, "const __const __const__"},
    {kQualifier,
     "volatile __volatile __volatile__ __restrict __restrict__ mutable register thread_local "
     "__thread __extension__ constinit"},
    {kTypeof, "decltype __decltype __typeof __typeof__ __underlying_type"},
    {kAttribute, "__attribute __attribute__ alignas __declspec"},
    {kExceptionSpec, "noexcept throw"},
    {kAsm, "asm __asm __asm__"},
    {kAccess, "public protected private"},
    {kClassKey, "class struct union"},
    {kEnum, "enum"},
    {kConcept, "concept"},
    {kConstexpr, "constexpr consteval"},
    {kConversion, "operator"},
    {kExplicit, "explicit"},
    {kExtern, "extern"},
    {kFriend, "friend"},
    {kInline, "inline __inline __inline__"},
    {kNamespace, "namespace"},
    {kRequires, "requires"},
    {kStatic, "static"},
    {kStaticAssert, "static_assert _Static_assert"},
    {kTemplate, "template"},
    {kTypedef, "typedef"},
    {kTypename, "typename"},
    {kUsing, "using"},
    {kVirtual, "virtual"},
};

std::uint32_t HashOf(std::string_view text) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(text));
}

}  // namespace

SymbolTable::SymbolTable() : slots_(1 << 12), spellings_(kFirstName) {
  for (auto [symbol, words] : kKeywords) {
    while (!words.empty()) {
      const std::string_view word = words.substr(0, words.find(' '));
      Add(word, symbol);
      words.remove_prefix(std::min(words.size(), word.size() + 1));
    }
  }
}

std::size_t SymbolTable::SlotOf(std::string_view text, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = hash & mask;
  while (slots_[at].symbol != kEnd && (slots_[at].hash != hash || slots_[at].text != text)) {
    at = (at + 1) & mask;
  }
  return at;
}

void SymbolTable::Add(std::string_view text, Symbol symbol) {
  if (2 * ++used_ > slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.symbol != kEnd) slots_[SlotOf(slot.text, slot.hash)] = slot;
    }
  }
  const std::uint32_t hash = HashOf(text);
  slots_[SlotOf(text, hash)] = {text, hash, symbol};
}

Symbol SymbolTable::Find(std::string_view text) const {
  return slots_[SlotOf(text, HashOf(text))].symbol;
}

Symbol SymbolTable::Intern(std::string_view text) {
  if (const Symbol known = Find(text)) return known;
  Add(text, spellings_.size());
  spellings_.push_back(text);
  return spellings_.size() - 1;
}

Symbol SymbolTable::InternCopy(std::string text) {
  if (const Symbol known = Find(text)) return known;
  return Intern(copies_.emplace_back(std::move(text)));
}

}  // namespace kiln::prune
