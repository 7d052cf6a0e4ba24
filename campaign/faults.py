"""Faults to plant in the pruner, one at a time, to show that the campaign would find them.

Each replaces some text in a copy of one file of src/prune. The shipped program has none of this.
"""

from __future__ import annotations

import re
from pathlib import Path

from trial import digest, partial_name, run

ROOT = Path(__file__).resolve().parents[1]
COMPILER = ("g++", "-std=c++20", "-w", f"-I{ROOT}/src")

# By name: the file, the text, and what replaces it. White space does not have to match.
FAULTS = {
    "using-declaration-is-hidden": (
        "uses",
        "(uses_name || symbol == kExtern)",
        "symbol == kExtern",
    ),
    "block-extern-is-hidden": ("uses", "(uses_name || symbol == kExtern)", "uses_name"),
    "block-function-is-hidden": (
        "uses",
        "&& locals_.MayDeclareFunction(at)) hides_",
        "&& false) hides_",
    ),
    "loop-variable-hides-its-range": ("locals", "after == ':' ? close : at", "at"),
    "local-outlives-its-statement": ("locals", "';') && FollowsTypeInBlock(at)", "';')"),
    "enumerator-after-any-comma": (
        "uses",
        "tokens_[at] == '<' && decl_.kind",
        "false && decl_.kind",
    ),
    "no-argument-dependent-lookup": ("uses", "if (reach.arguments)", "if (false)"),
    "no-inherited-names": ("uses", "owner.Has(Decl::kHasBases)", "false"),
    "no-local-using-directive": ("uses", "if (symbol == kNamespace)", "if (false)"),
    "no-using-directive": ("outline", "outline_.scopes.AddUsingDirective(decl.scope, target);", ""),
    "scope-is-always-known": (
        "outline",
        "decl.flags |= Decl::kScopeUnknown; decl.zone",
        "decl.zone",
    ),
    "opaque-scope-is-known": (
        "outline",
        "tokens_[at] == kScope || tokens_[at] == kTemplate",
        "false",
    ),
    "inline-namespace-stands-apart": ("outline", "std::exchange(is_inline, false)", "false"),
    "no-visible-operators": ("liveness", "std::max(level, scope.visible)", "level"),
    "first-overload-can-go": ("liveness", "least = std::min(level, kDeclared)", "least = kDead"),
    "no-explicit-arguments": ("liveness", "name.arguments > requirement.most_arguments", "false"),
    "no-conversions": ("liveness", "requirement.only_for_body ? kDeclared : kDead", "kDead"),
    "no-hidden-friends": ("liveness", "std::max({name.any, name.member, name.called})", "kDead"),
    "no-silent-overriders": (
        "liveness",
        "&& !owner.Has(Decl::kHasBases)) return level",
        ") return level",
    ),
    "unnamed-data-can-go": ("liveness", "level : std::max(level, unasked)", "level : level"),
    "instantiation-is-partial": ("liveness", "survey_.names[decl.name].instantiated;", "false;"),
    "no-other-source-of-deduction": ("requirements", "only_from != nullptr &&", "false &&"),
    "parameter-is-a-class": (
        "requirements",
        "if (IsTemplateParameter(decl, name)) return true;",
        "",
    ),
    "no-implicit-members": ("demand", "{ UseMember(name); });", "{ (void)name; });"),
    "data-in-parentheses-is-a-function": ("declaration", "&& !indirect.back() &&", "&&"),
    "enumerator-is-a-type": (
        "parentheses",
        "IsKnownType(name) && !MayBeValue()",
        "IsKnownType(name)",
    ),
    "attributes-emit-nothing": ("effects", "if (decl.Has(Decl::kForcedOut)) return true;", ""),
    "statics-run-nothing": ("effects", "kOnDevice) || MayRunCodeAtLoad(decl);", "kOnDevice);"),
    "operators-register-nothing": ("effects", "&& IsCalledUnnamed(decl)", "&& false"),
    "constants-are-only-storage": (
        "effects",
        "initialised_.contains(outline_.NameInScope(decl))",
        "true",
    ),
    "instantiation-registers-nothing": ("effects", "|| Registers(decl) ||", "||"),
    "any-type-makes-a-table": ("tables", "&& HasPlainType(decl) &&", "&&"),
    "any-value-makes-a-table": ("tables", "&& IsPlainValue(at + 1, decl.end - 1)", ""),
    "tables-make-no-calls": ("tables", "!fits || is_call", "!fits"),
    "unread-names-hide-nothing": ("tables", "unknown_[tokens_[at]] = true;", ";"),
    "exported-tables-can-go": ("tables", "!decl.Has(Decl::kIsStatic | Decl::kIsConst) ||", ""),
    "trap-is-silent": ("prune", '"{" + trap + "();}"', '"{__builtin_trap();}"'),
    "dropped-conversion-is-unlisted": (
        "prune",
        "decl.body == 0) return;",
        "decl.body == 0 || !IsName(decl.name)) return;",
    ),
}


def planted(name: str) -> tuple[Path, str]:
    """The file that holds the fault, and its text with the fault in it."""
    stem, old, new = FAULTS[name]
    file = ROOT / "src" / "prune" / f"{stem}.cpp"
    pattern = r"\s*".join(re.escape(word) for word in old.split())
    text, count = re.subn(pattern, lambda _: new, file.read_text())
    if count != 1:
        raise RuntimeError(f"the fault {name} fits {count} places in {file}: bring it up to date")
    return file, text


class Builder:
    """Builds campaign_prune with one fault. The files without it are compiled once."""

    def __init__(self, build_folder: Path, folder: Path) -> None:
        self.base_library = build_folder / "libkiln_base.a"
        self.sources = [*sorted(ROOT.glob("src/prune/*.cpp")), ROOT / "campaign" / "prune.cpp"]
        texts = [file.read_text() for file in sorted(ROOT.glob("src/prune/*.h"))]
        self.folder = folder / digest("".join(texts))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.header = self.folder / "standard.h"
        if not Path(f"{self.header}.gch").exists():
            texts += [file.read_text() for file in self.sources]
            includes = "\n".join(sorted(set(re.findall(r"#include <\w+>", "".join(texts)))))
            self.header.write_text(includes)
            run([*COMPILER, "-xc++-header", self.header])

    def compile(self, text: str) -> Path:
        path = self.folder / f"{digest(text)}.o"
        if not path.exists():
            partial = partial_name(path)
            run([*COMPILER, "-include", self.header, "-xc++", "-c", "-", "-o", partial], text)
            partial.rename(path)
        return path

    def build(self, name: str) -> Path:
        texts = {file: file.read_text() for file in self.sources}
        texts.update([planted(name)])
        objects = [self.compile(text) for text in texts.values()]
        run(["g++", *objects, self.base_library, "-lfmt", "-lnettle", "-o", self.folder / name])
        return self.folder / name
