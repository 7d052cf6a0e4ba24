#include "prune/survey.h"

#include <algorithm>

#include "prune/arity.h"
#include "prune/tables.h"

namespace kiln::prune {
namespace {

bool IsRoot(const Outline& outline, const Decl& decl, Effect effect, const PruneOptions& options,
            const TableFinder& tables) {
  if (effect == Effect::kRegistration) return true;
  const bool runs = decl.body != 0 || decl.Has(Decl::kHasInitialiser);
  if (!decl.Has(Decl::kInTemplate) && effect != Effect::kNone &&
      (runs || effect == Effect::kGpuCode)) {
    return true;
  }
  const bool matters =
      options.pass == Pass::kHost || decl.Has(Decl::kOnDevice | Decl::kInstantiates);
  if (matters && EmitsUnasked(decl) && !tables.IsTable(decl)) return true;
  return decl.kind == Decl::kVariable && !options.device_variables.empty() &&
         std::ranges::binary_search(options.device_variables, outline.NameInScope(decl));
}

// In a class that was not understood, any function after the first `virtual` may be one.
void NoteVirtuals(const Tokens& tokens, const Decl& decl, std::vector<Survey::Name>& names) {
  Index at = decl.begin;
  while (at < decl.end && tokens[at] != kVirtual) ++at;
  for (; at < decl.end; ++at) names[tokens[at]].is_virtual = true;
}

}  // namespace

Survey::Survey(const Outline& outline, const PruneOptions& options)
    : outline(outline),
      names(outline.tokens.symbols.size()),
      effects(FindEffects(outline)),
      roots(outline.decls.size()) {
  const TableFinder tables(outline);
  for (DeclId id = 0; id < outline.decls.size(); ++id) {
    const Decl& decl = outline.decls[id];
    if (decl.kind == Decl::kBlock || decl.kind == Decl::kDirective) continue;
    if (!decl.is_member) top_level.push_back(id);
    Name& name = names[decl.name];
    name.befriended = name.befriended || decl.Has(Decl::kIsFriend);
    name.is_virtual = name.is_virtual || decl.Has(Decl::kIsVirtual);
    if (decl.kind == Decl::kFunction && HasDefaultArguments(outline.tokens, decl))
      name.has_defaults = true;
    if (decl.kind == Decl::kFunction && decl.is_member && decl.Has(Decl::kIsStatic))
      name.is_static_member = true;
    if (decl.kind == Decl::kOpaque) NoteVirtuals(outline.tokens, decl, names);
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
    if (!IsRoot(outline, decl, effects[id], options, tables)) continue;
    roots[id] = true;
    for (DeclId at = id; outline.decls[at].is_member;) roots[at = outline.decls[at].owner] = true;
  }
}

bool Survey::IsHostOnlyDefinition(DeclId id) const {
  const Decl& decl = outline.decls[id];
  if (decl.kind != Decl::kFunction || decl.body == 0 || decl.zone == Zone::kKept ||
      effects[id] != Effect::kNone ||
      decl.Has(Decl::kIsConstexpr | Decl::kDeducesType | Decl::kOnDevice)) {
    return false;
  }
  // A definition inherits __device__ from an earlier declaration.
  const bool is_first = decl.is_member && !decl.Has(Decl::kIsFriend);
  return is_first || !on_device.contains(PairKey(decl.scope, decl.name));
}

}  // namespace kiln::prune
