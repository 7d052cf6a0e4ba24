#pragma once

#include <utility>
#include <vector>

#include "prune/arity.h"
#include "prune/locals.h"
#include "prune/outline.h"

namespace kiln::prune {

// How a class is mentioned.
enum class Mention {
  kPlain,
  kConstReference,
  kPointedAt,  // `X*`, `X&`, `shared_ptr<X>`, or the qualifier in `X::member`.
};

// Is told of everything that some tokens may refer to, and of more where that cannot be told
// without types.
class UseVisitor {
 public:
  virtual ~UseVisitor() = default;

  // Ordinary lookup may find this.
  virtual void UseEntity(EntityId entity, Mention mention) = 0;
  // It is called without a qualifier, so argument-dependent lookup may find any function of this
  // name.
  virtual void UseCall(Symbol name) = 0;
  // It may name a member of any class.
  virtual void UseMember(Symbol /*name*/) {}
  // The same, where it is almost surely something else.
  virtual void UseUnlikelyMember(Symbol /*name*/) {}
  // Whatever functions it names, these are the ways in which it may use them.
  virtual void UseArities(Symbol /*name*/, Arities /*of_members*/, Arities /*of_others*/) {}
  // It names a member of the class that it is used in.
  virtual void UseOwnMember(Symbol /*class_name*/, Symbol /*name*/) {}
  // It occurs, in whatever way, with at most that many template arguments.
  virtual void UseName(Symbol /*name*/, int /*arguments*/) {}
  // It is neither called nor only declared, or it is called with a braced list.
  virtual void UseLoosely(Symbol /*name*/) {}
  // Whether what follows is evaluated only by the compiler.
  virtual void SetConstantOnly(bool /*constant*/) {}
  // A using-directive inside a function makes this namespace's operators visible.
  virtual void UseNamespace(ScopeId /*scope*/) {}
};

// Visits the tokens of one declaration, in stretches that follow one another. It leaves out the
// names that are being declared, and those that parameters, locals and members hide.
class UseScanner {
 public:
  UseScanner(const Outline& outline, const Decl& decl, UseVisitor& visitor);

  void Scan(Index at, Index end);

 private:
  // Where a name is looked up.
  struct Reach {
    const ScopeSet* namespaces = nullptr;
    bool members = false;
    bool arguments = false;
    bool unlikely_members = false;
    bool own_member = false;
  };

  void ScanKeyword(Index at, Index end);
  void ScanDirective(Index at);
  Index ScanName(Index at);
  void ScanSymbolsInStrings(Index open);
  void UseSymbol(std::string_view word, bool in_any_scope);
  bool IsDeclaredHere(Index at);
  Reach ReachOfFirstPart(Index at);
  Reach ReachOfPlainName(Index at);
  Reach ReachAfter(Index qualifier, bool is_first);
  void Visit(Index at, const Reach& reach);
  Mention MentionAt(Index at) const;
  Index StartOfName(Index at) const;
  bool IsPlainCall(Index at) const;
  int CountArguments(Index at) const;

  const Outline& outline_;
  const Tokens& tokens_;
  const Scopes& scopes_;
  const Decl& decl_;
  UseVisitor& visitor_;
  const ScopeSet* visible_;
  bool unknown_bases_;  // A plain name may be any class's member.
  // Locals and members hide what namespaces declare. It ends with anything that may undo that, as
  // `using util::conj;` does inside a member called conj.
  bool hides_;
  bool has_using_ = false;  // Or a block declares a function with a member's name.
  Index constant_end_ = 0;
  std::vector<Index> open_;  // The brackets around the current token.
  Locals locals_;
  std::vector<std::pair<Symbol, ScopeId>> aliases_;
  ScopeSet with_directives_;
  ScopeSet joined_;
  bool in_typedef_ = false;
  std::vector<Symbol> local_types_;
  std::vector<ScopeId> found_;  // The namespaces that the last name may stand for.
};

}  // namespace kiln::prune
