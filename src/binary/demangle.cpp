#include "binary/demangle.h"

#include <cxxabi.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>

namespace kiln::binary {
namespace {

// The length of the operator's name that `text` starts with, or 0.
std::size_t OperatorLength(std::string_view text) {
  constexpr std::string_view kKeyword = "operator";
  if (!text.starts_with(kKeyword) || text.size() == kKeyword.size()) return 0;
  const unsigned char next = text[kKeyword.size()];
  if (std::isalnum(next) != 0 || next == '_') return 0;
  if (next == '(') return kKeyword.size() + 2;
  // A conversion, `new` or `delete` has words in it; a symbol ends at a space.
  return std::min(text.find_first_of(next == ' ' ? "(" : "( ", kKeyword.size() + 1), text.size());
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  std::string name(symbol);
  if (!symbol.starts_with("_Z")) return name;  // Otherwise "i" would become "int".
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

std::string QualifiedName(std::string_view demangled) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  std::string name;
  int depth = 0;
  for (std::size_t at = 0; at < demangled.size(); ++at) {
    const std::string_view rest = demangled.substr(at);
    const char c = rest[0];
    if (depth == 0 && (name.empty() || name.ends_with("::"))) {
      if (const std::size_t length = OperatorLength(rest)) return name += rest.substr(0, length);
      if (rest.starts_with(kAnonymous)) {
        name += kAnonymous;
        at += kAnonymous.size() - 1;
        continue;
      }
    }
    if (c == '(' && depth == 0) break;
    if (c == '<' || c == '[' || c == '(') {
      ++depth;
    } else if (c == '>' || c == ']' || c == ')') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && c == ' ') {
      name.clear();  // What came before was a return type.
    } else if (depth == 0) {
      name += c;
    }
  }
  return name;
}

}  // namespace kiln::binary
