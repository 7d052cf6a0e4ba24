#pragma once

#include <vector>

#include "prune/outline.h"

namespace kiln::prune {

// Recognises C-style tables, which take part in nothing unless they are named:
//
//   static PyMethodDef methods[] = {{"f", reinterpret_cast<PyCFunction>(f), 1 | 2}, {nullptr}};
//
// Any other variable of a named type counts as running code at load, and so keeps all that it
// names. A table has internal linkage. Its type is made of built-in types and pointers, so it has
// no constructor or destructor, and its value is made of literals and the addresses of functions
// and arrays, so no operator or conversion is called.
class TableFinder {
 public:
  explicit TableFinder(const Outline& outline);

  bool IsTable(const Decl& decl) const;

 private:
  bool HasPlainType(const Decl& decl) const;
  bool IsPlainType(Symbol name, std::vector<Symbol>& assumed) const;
  bool DeclaresPlainType(const Decl& decl, std::vector<Symbol>& assumed) const;
  bool IsPlainValue(Index at, Index end) const;
  Index SkipNamespaces(Index at) const;
  bool IsAddress(Symbol name) const;

  const Outline& outline_;
  const Tokens& tokens_;
  std::vector<bool> unknown_;  // By name: it may be declared where we could not read.
};

}  // namespace kiln::prune
