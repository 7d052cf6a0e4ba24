#include "prune/prune.h"

#include <algorithm>

#include "prune/liveness.h"
#include "prune/writer.h"

namespace kiln::prune {
namespace {

class Rewriter {
 public:
  Rewriter(const Outline& outline, const PruneOptions& options)
      : outline_(outline),
        tokens_(outline.tokens),
        fates_(DecideFates(outline, options)),
        writer_(tokens_, Preamble(options.pass)) {}

  Pruned Run() {
    DropEmptyBlocks();
    NoteWhatStays();
    Rewrite(0, outline_.decls.size());
    result_.text = result_.changed ? writer_.Finish() : std::string(tokens_.text);
    return std::move(result_);
  }

 private:
  std::string Preamble(Pass pass) const {
    if (std::ranges::find(fates_, Fate::kTrapped) == fates_.end()) return "";
    const char* spaces =
        pass == Pass::kDevice ? "__attribute__((host)) __attribute__((device)) " : "";
    return std::string("extern \"C\" __attribute__((noreturn, nothrow)) ") + spaces + "void " +
           std::string(kDroppedBodyTrap) + "();";
  }

  void DropEmptyBlocks() {
    for (DeclId id = outline_.decls.size(); id-- > 0;) {
      const Decl& block = outline_.decls[id];
      if (block.kind != Decl::kBlock || block.zone == Zone::kKept) continue;
      DeclId inner = id + 1;
      while (inner < block.subtree_end &&
             (fates_[inner] == Fate::kDropped || IsEmpty(outline_.decls[inner]))) {
        inner = outline_.decls[inner].subtree_end;
      }
      if (inner == block.subtree_end) fates_[id] = Fate::kDropped;
    }
  }

  static bool IsEmpty(const Decl& decl) { return decl.end == decl.begin + 1; }

  // Declarations end in `;`, `:`, `{` or `}`. A pragma before one belongs to it.
  std::size_t After(Index token) const { return token == 0 ? 0 : tokens_.list[token].offset + 1; }

  void Rewrite(DeclId begin, DeclId end) {
    for (DeclId id = begin; id < end; id = outline_.decls[id].subtree_end) {
      const Decl& decl = outline_.decls[id];
      if (fates_[id] == Fate::kKept) {
        Rewrite(id + 1, decl.subtree_end);
        continue;
      }
      result_.changed = true;
      writer_.Copy(After(decl.begin - 1));
      WriteRemains(id);
      writer_.Skip(After(decl.end - 1));
    }
  }

  void WriteRemains(DeclId id) {
    const Decl& decl = outline_.decls[id];
    const std::string trap(kDroppedBodyTrap);
    if (fates_[id] == Fate::kDropped) {
      for (DeclId inner = id; inner < decl.subtree_end; ++inner) NoteDropped(inner);
      return;
    }
    writer_.Copy(tokens_.list[decl.body].offset, true);
    if (fates_[id] == Fate::kTrapped) {
      writer_.Insert("{" + trap + "();}");
    } else if (decl.Has(Decl::kInTemplate | Decl::kSpecialises) || decl.MayHaveCLinkage()) {
      writer_.Insert(";");  // It cannot be given a tag.
      NoteDropped(id);
    } else {
      writer_.Insert(" __attribute__((abi_tag(\"" + trap + "\")));");
    }
  }

  // Only a function that is still declared somewhere can end up undefined.
  void NoteDropped(DeclId id) {
    const Decl& decl = outline_.decls[id];
    if (decl.kind != Decl::kFunction || decl.body == 0) return;
    const auto stays = [&](DeclId other) { return fates_[other] != Fate::kDropped; };
    // One that has a body of its own is another overload.
    const auto declares = [&](DeclId other) {
      return stays(other) && outline_.decls[other].body == 0;
    };
    if (!stays(id) && !decl.Has(Decl::kIsOutOfLine | Decl::kIsFriend) &&
        !friends_.contains(decl.name) &&
        std::ranges::none_of(outline_.scopes[decl.entity].decls, declares)) {
      return;
    }
    if (decl.Has(Decl::kIsOutOfLine) || (decl.is_member && !decl.Has(Decl::kIsFriend))) {
      result_.dropped_bodies.insert(outline_.NameInScope(decl));
      return;
    }
    const auto note = [&](Symbol scope) {
      result_.dropped_bodies.insert((decl.Has(Decl::kIsTemplate) ? "template " : "") +
                                    std::string(tokens_.symbols.Spelling(scope)) +
                                    "::" + outline_.OwnName(decl));
    };
    note(outline_.scopes.NameOf(decl.scope));
    for (const Symbol scope : outline_.scopes.InlineNames(decl.scope)) note(scope);
    if (linked_as_c_.contains(decl.name)) note(kEnd);
  }

  void NoteWhatStays() {
    std::set<std::string> variables;
    for (DeclId id = 0; id < outline_.decls.size(); ++id) {
      const Decl& decl = outline_.decls[id];
      if (fates_[id] == Fate::kDropped) continue;
      if (decl.Has(Decl::kIsFriend)) friends_.insert(decl.name);
      if (decl.MayHaveCLinkage()) linked_as_c_.insert(decl.name);
      if (decl.kind == Decl::kVariable && decl.Has(Decl::kOnDevice))
        variables.insert(outline_.NameInScope(decl));
    }
    result_.device_variables.assign(variables.begin(), variables.end());
  }

  const Outline& outline_;
  const Tokens& tokens_;
  std::vector<Fate> fates_;
  std::set<Symbol> friends_;
  std::set<Symbol> linked_as_c_;
  Writer writer_;
  Pruned result_;
};

}  // namespace

Pruned Prune(std::string_view text, const ZoneOfFile& zone_of, const PruneOptions& options) {
  const std::optional<Tokens> tokens = Tokenize(text, zone_of);
  if (!tokens) return {.text = std::string(text)};
  const Outline outline(*tokens);
  if (!outline.understood) return {.text = std::string(text)};
  return Rewriter(outline, options).Run();
}

}  // namespace kiln::prune
