#include "prune/survey.h"

#include <algorithm>

#include "prune/effects.h"

namespace kiln::prune {
namespace {

bool IsRoot(const Outline& outline, const Decl& decl, bool has_effect,
            const PruneOptions& options) {
  if (has_effect && decl.kind == Decl::kFunction && decl.body != 0 &&
      !decl.Has(Decl::kInTemplate)) {
    return true;
  }
  const bool matters =
      options.pass == Pass::kHost || has_effect || decl.Has(Decl::kOnDevice | Decl::kInstantiates);
  if (matters && EmitsUnasked(decl)) return true;
  return decl.kind == Decl::kVariable && !options.device_variables.empty() &&
         std::ranges::binary_search(options.device_variables, outline.NameInScope(decl));
}

}  // namespace

Survey::Survey(const Outline& outline, const PruneOptions& options)
    : names(outline.tokens.symbols.size()),
      effects(FindEffects(outline)),
      roots(outline.decls.size()) {
  for (DeclId id = 0; id < outline.decls.size(); ++id) {
    const Decl& decl = outline.decls[id];
    if (decl.kind == Decl::kBlock || decl.kind == Decl::kDirective) continue;
    if (!decl.is_member) top_level.push_back(id);
    Name& name = names[decl.name];
    name.is_alias = name.is_alias || (decl.kind == Decl::kAlias && !decl.is_member);
    name.befriended = name.befriended || decl.Has(Decl::kIsFriend);
    name.is_virtual = name.is_virtual || decl.Has(Decl::kIsVirtual);
    if (decl.Has(Decl::kOnDevice)) {
      on_device.insert(PairKey(decl.scope, decl.name));
      for (Index at = decl.begin; decl.kind == Decl::kOpaque && at < decl.end; ++at) {
        on_device.insert(PairKey(decl.scope, outline.tokens[at]));
      }
    }
    if (decl.Has(Decl::kInstantiates) && !decl.Has(Decl::kIsExtern)) {
      name.instantiated = name.instantiated || decl.kind == Decl::kClass;
      for (Index at = decl.begin; decl.kind == Decl::kOpaque && at < decl.end; ++at) {
        names[outline.tokens[at]].instantiated = true;
      }
    }
    if (!IsRoot(outline, decl, effects[id], options)) continue;
    roots[id] = true;
    for (DeclId at = id; outline.decls[at].is_member;) roots[at = outline.decls[at].owner] = true;
  }
}

}  // namespace kiln::prune
