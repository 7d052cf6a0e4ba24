#pragma once

#include <cstdint>

#include "prune/scopes.h"
#include "prune/syntax.h"

namespace kiln::prune {

struct Decl {
  enum Kind : std::uint8_t {
    kOpaque,     // Not understood, or of a kind that always stays.
    kBlock,      // A namespace or `extern "C" {`.
    kDirective,  // A using-directive, a namespace alias or a lone `;`. It stays and needs nothing.
    kClass,
    kEnumeration,
    kAlias,  // A typedef, an alias or a concept.
    kUsingName,
    kFunction,
    kVariable,
    kAssertion,
  };

  enum Flag : std::uint32_t {
    kIsTemplate = 1 << 0,    // It has template parameters.
    kInTemplate = 1 << 1,    // It or a class around it does.
    kSpecialises = 1 << 2,   // A full or partial specialisation.
    kInstantiates = 1 << 3,  // `template class X<int>;`, with or without `extern`.
    kIsInline = 1 << 4,
    kIsStatic = 1 << 5,
    kIsExtern = 1 << 6,
    kIsConstexpr = 1 << 7,
    kIsConst = 1 << 8,
    kIsVirtual = 1 << 9,
    kIsFriend = 1 << 10,
    kIsExplicit = 1 << 11,
    kDeducesType = 1 << 12,  // Its body gives its type.
    kIsConstructor = 1 << 13,
    kIsUnnamedMember = 1 << 14,  // A constructor, destructor or conversion: used without a name.
    kOnDevice = 1 << 15,         // __device__, __constant__ and the like.
    kIsKernel = 1 << 16,
    kForcedOut = 1 << 17,  // An attribute such as `used` or `constructor` emits it.
    kHasInitialiser = 1 << 18,
    kIsPlainData = 1 << 19,  // A variable of built-in type, set from literals if at all.
    kIsOutOfLine = 1 << 20,  // A class member that is declared outside its class.
    kIsSplit = 1 << 21,      // A class whose members follow as Decls.
    kIsDefaulted = 1 << 22,
    kHasBases = 1 << 23,
    kInUnnamedNamespace = 1 << 24,
    kInLinkageBlock = 1 << 25,
    kIsGuide = 1 << 26,  // A deduction guide.
    // We cannot tell which namespace it belongs to, so its names are looked up in all.
    kScopeUnknown = 1 << 27,
  };

  Kind kind = kOpaque;
  Zone zone = Zone::kKept;
  std::uint32_t flags = 0;
  Index begin = 0;
  Index header_end = 0;  // After `template <...>`.
  Index name_begin = 0;  // The start of its qualified name.
  Index name_at = 0;
  Index type_at = 0;     // For an alias: what it stands for.
  Index parameters = 0;  // The `(` of a function.
  Index body = 0;        // The `{`, or the `:` of a constructor's initialisers; 0 if it has none.
  Index end = 0;
  Symbol name = kEnd;
  ScopeId scope = 0;
  EntityId entity = 0;
  DeclId subtree_end = 0;  // The Decls inside it come after it, up to here.
  DeclId owner = kNoDecl;  // The class that it is a member of, if that is known.
  bool is_member = false;  // It stands inside that class.

  bool Has(std::uint32_t any) const { return (flags & any) != 0; }
  bool IsExternTemplate() const { return Has(kInstantiates) && Has(kIsExtern); }
  // Then it is one function with those of its name in other namespaces.
  bool MayHaveCLinkage() const {
    return Has(kIsExtern | kInLinkageBlock) && !Has(kInTemplate | kInstantiates);
  }
  // `friend class X;`, which is valid whether or not there is an X.
  bool IsPlainFriendClass(const Tokens& tokens) const {
    return kind == kClass && Has(kIsFriend) && tokens[name_at - 1] == kClassKey &&
           name_at + 2 == end;
  }
};

}  // namespace kiln::prune
