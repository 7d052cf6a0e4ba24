"""Chooses the packages of an environment: choose_packages.py < request. choose.h has the fields.

pip and uv learn what an sdist needs by running its setup.py, unconfined and without the target's
Torch. So the search is left to pip's copy of resolvelib, and is given only what can be read: for a
source, a forecast. The caller builds the sources, and asks again with their wheels.

The installed Torch is fixed. A name that cannot be had becomes a "failed" candidate that meets
every need, so that the other packages are still chosen.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kiln_candidates import Candidate, Finder
from kiln_index import Indexes
from kiln_inputs import Inputs, Wanted, local_path, read_inputs
from kiln_requirements import normalize, packaging
from kiln_uv import without_login

REQUEST = json.load(sys.stdin)
Choice = tuple[Candidate, str]  # With one extra, or "".


@dataclass(eq=False)
class Need:
    name: str
    extra: str
    specifier: Any
    exact: Candidate | None = None


def parse(lines: list[str], extra: str = "") -> Iterator[Any]:
    for line in lines:
        try:
            requirement = packaging("requirements").Requirement(line)
        except ValueError:
            continue
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            requirement.name = normalize(requirement.name)
            yield requirement


def hide_logins(text: object) -> str:
    """Messages quote lines of the files, in which pip has expanded ${TOKEN}."""
    return re.sub(r"://[^/\s]*@", "://", str(text))


def is_same_place(*places: str) -> bool:
    bare = (re.sub(r"[#&]egg=[^&]*", "", place) for place in places)
    return len({os.path.normpath(local_path(p) if p[:5] == "file:" else p) for p in bare}) == 1


def failed(name: str, reason: object) -> Candidate:
    return Candidate(name, "failed", reason=str(reason))


class Provider:
    def __init__(self, inputs: Inputs, finder: Finder) -> None:
        self.inputs, self.finder = inputs, finder
        self.fixed: dict[str, Candidate] = {}  # Those that leave no choice.
        self.roots: dict[str, Wanted] = {}
        self.limits: dict[str, Any] = {}
        self.torch = finder.from_environment("torch")
        self.provisional = False
        self.follows = not (REQUEST["no_dependencies"] or inputs.has_lock)
        self.places = {wanted.name: wanted for wanted in inputs.constraints if wanted.place}
        for wanted in inputs.constraints:
            self.limit(wanted.name, wanted.specifier)
        if self.torch:
            self.fixed["torch"] = self.torch
            for requirement in parse(finder.facts_of(self.torch).requires):
                self.limit(requirement.name, str(requirement.specifier))

    def limit(self, name: str, specifier: str) -> None:
        more = packaging("specifiers").SpecifierSet(specifier)
        self.limits[name] = more & self.limits.get(name, more)

    def fix(self, wanted: Wanted) -> Candidate:
        try:
            candidate = self.finder.from_place(wanted)
        except Exception as error:  # Archives, hashes and pip's network code have many kinds.
            candidate = failed(wanted.name, error)
        if not candidate.name:
            self.provisional |= (
                candidate.kind != "failed" and candidate.place not in REQUEST["built"]
            )
            candidate.name = (
                local_path(wanted.place) if wanted.place[:5] == "file:" else wanted.place
            )
            candidate.name = (
                without_login(candidate.name) if "://" in candidate.name else candidate.name
            )
        return self.fixed.setdefault(candidate.name, candidate)

    def root_needs(self) -> list[Need]:
        needs = []
        for wanted in self.inputs.wanted:
            specifier = packaging("specifiers").SpecifierSet(wanted.specifier)
            if wanted.name == "torch" and self.torch:
                if not specifier.contains(self.torch.version, True):
                    self.refuse_other_torch(specifier)
                if wanted.place:
                    self.inputs.warnings.append(f"ignoring {wanted.place}: Torch stays as it is")
                continue
            name = self.fix(wanted).name if wanted.place else wanted.name
            first = self.roots.setdefault(name, wanted)
            if wanted.place and first.place and not is_same_place(wanted.place, first.place):
                reason = f"it is asked for from both {first.place} and {wanted.place}"
                self.fixed[name] = failed(name, reason)
            elif wanted.place and not first.place:
                self.roots[name] = wanted
            needs += [Need(name, extra, specifier) for extra in ("", *wanted.extras)]
        return needs

    def refuse_other_torch(self, specifier: Any) -> None:
        sys.exit(
            f"torch{specifier} is asked for, and {self.torch and self.torch.version} is installed. "
            "Torch is never replaced: install that one first"
        )

    def wants_other_torch(self, candidate: Candidate) -> Any:
        for requirement in parse(self.finder.facts_of(candidate).requires):
            if requirement.name == "torch" and self.torch:
                if not requirement.specifier.contains(self.torch.version, True):
                    return requirement
        return None

    def choices(self, name: str, specifier: Any) -> Iterator[Candidate]:
        root = self.roots.get(name)
        there = self.finder.from_environment(name)
        keeps = (root is None or REQUEST["keep_installed"]) and name not in REQUEST["unfit"]
        if there and keeps and specifier.contains(there.version, True):
            yield there
        labelled = root is not None and root.labelled
        release = None
        reason = "no index has a labelled wheel of it for this Torch" if labelled else None
        for candidate in self.finder.matching(name, specifier):
            # A wheel that does not fit is no reason to take an older release.
            if release and candidate.version.public != release:
                break
            if candidate.kind == "wheel" and root and root.from_source:
                continue
            if labelled and not candidate.version.local:
                continue
            if candidate.file and candidate.file.name in REQUEST["unfit"]:
                release, reason = candidate.version.public, REQUEST["unfit"][candidate.file.name]
                reason = f"{candidate.file.name} does not fit, and there is no sdist: {reason}"
                continue
            try:
                self.finder.facts_of(candidate)
            except Exception as error:
                reason = str(error)
                break
            if candidate.kind == "source" or not self.wants_other_torch(candidate):
                reason = None
                yield candidate
        if reason:
            yield failed(name, reason)

    def missing(self, name: str) -> Candidate | None:
        """Else the search would try every older release of whatever needs it."""
        if self.finder.from_environment(name) or self.finder.from_index(name):
            return None
        causes = self.finder.faults.get(name) or ["no wheel or sdist of it was found"]
        return failed(name, "; ".join(causes + ["--offline is set"] * REQUEST["offline"]))

    def needs_of(self, candidate: Candidate, extra: str) -> Iterator[Any]:
        for requirement in parse(self.finder.facts_of(candidate).requires, extra):
            if requirement.name != "torch" or not self.torch:
                yield requirement

    def only_as_source(self, requirement: Any) -> bool:
        """Of a build requirement. The build itself takes those that have wheels."""
        there = self.finder.from_environment(requirement.name)
        if requirement.url or requirement.name == "torch":
            return False
        if there and requirement.specifier.contains(there.version, True):
            return False
        kinds = {c.kind for c in self.finder.matching(requirement.name, requirement.specifier)}
        return kinds == {"source"}

    # What resolvelib calls.

    def identify(self, requirement_or_candidate: Need | Choice) -> tuple[str, str]:
        item = requirement_or_candidate
        return (item.name, item.extra) if isinstance(item, Need) else (item[0].name, item[1])

    def narrow_requirement_selection(self, identifiers: Any, **_: Any) -> Any:
        return identifiers

    def get_preference(self, identifier: tuple[str, str], **_: Any) -> Any:
        name, extra = identifier
        return name not in self.fixed, name not in self.roots, name, not extra

    def find_matches(self, identifier: Any, requirements: Any, incompatibilities: Any) -> Any:
        name, extra = identifier
        needs = list(requirements[identifier])
        barred = [choice[0] for choice in incompatibilities[identifier]]
        specifier = self.limits.get(name, packaging("specifiers").SpecifierSet())
        for need in needs:
            specifier &= need.specifier
        only = self.fixed.get(name) or next((need.exact for need in needs if need.exact), None)
        if only is None and name in self.places:
            only = self.fixed[name] = self.fix(self.places[name])
        if only is None and (only := self.missing(name)):
            self.fixed[name] = only

        def matches() -> Iterator[Choice]:
            for candidate in [only] if only else self.choices(name, specifier):
                choice = candidate, extra
                if candidate not in barred and all(self.is_satisfied_by(n, choice) for n in needs):
                    yield choice

        return matches

    def is_satisfied_by(self, requirement: Need, candidate: Choice) -> bool:
        chosen = candidate[0]
        if requirement.exact:
            return requirement.exact is chosen
        return chosen.version is None or bool(requirement.specifier.contains(chosen.version, True))

    def get_dependencies(self, candidate: Choice) -> list[Need]:
        chosen, extra = candidate
        anything = packaging("specifiers").SpecifierSet()
        needs = [Need(chosen.name, "", anything, chosen)] if extra else []
        if not self.follows:
            return needs
        builds = filter(self.only_as_source, parse(self.finder.facts_of(chosen).build_requires))
        for requirement in [*self.needs_of(chosen, extra), *builds]:
            name, exact = requirement.name, None
            # A package from an index does not get to name other places.
            if requirement.url and chosen.kind != "installed" and not chosen.file:
                exact = self.fixed.get(name) or self.fix(Wanted(name, place=requirement.url))
            needs += [
                Need(name, e, requirement.specifier, exact) for e in ("", *requirement.extras)
            ]
        return needs


def resolve(provider: Provider) -> list[Choice]:
    resolvelib = importlib.import_module("pip._vendor.resolvelib")
    needs = provider.root_needs()
    while True:
        try:
            resolver = resolvelib.Resolver(provider, resolvelib.BaseReporter())
            return list(resolver.resolve(needs, max_rounds=20_000).mapping.values())
        except resolvelib.ResolutionTooDeep:
            sys.exit("the requirements leave too many choices; pin some versions")
        except resolvelib.ResolutionImpossible as error:
            causes = error.causes
        names = {need.name for need, _ in causes}
        name = min(
            names, key=lambda n: (n in provider.fixed and provider.fixed[n].kind == "failed", n)
        )
        asked = [
            f"{parent[0].name if parent else 'the request'} needs {name}{need.specifier}"
            for need, parent in causes
            if need.name == name
        ]
        if limit := provider.limits.get(name):
            asked.append(f"Torch or a constraint allows {name}{limit}")
        reason = "no version fits this Python, this Torch and these: " + "; ".join(asked)
        if name in provider.fixed and provider.fixed[name].kind == "failed":
            sys.exit(reason)
        provider.fixed[name] = failed(name, reason)


def describe(provider: Provider, choices: list[Choice]) -> list[dict[str, Any]]:
    chosen = {candidate.name: candidate for candidate, _ in choices}
    requires: dict[str, set[str]] = {name: set() for name in chosen}
    for candidate, extra in choices:
        requires[candidate.name] |= {r.name for r in provider.needs_of(candidate, extra)}
    packages = []
    for name, candidate in sorted(chosen.items()):
        try:
            provider.finder.obtain(candidate)
        except Exception as error:
            candidate.kind, candidate.reason = "failed", str(error)
        facts, root = provider.finder.facts_of(candidate), provider.roots.get(name)
        for_build = {r.name for r in parse(facts.build_requires)} | facts.imports
        if candidate.kind == "source" and facts.version and provider.wants_other_torch(candidate):
            wanted = provider.wants_other_torch(candidate)
            provider.inputs.warnings.append(f"{name} asks for {wanted}; Torch stays as it is")
        others = provider.finder.listed.get(name, []) if candidate.file else []
        packages.append(
            {
                "name": name,
                "version": str(candidate.version or ""),
                "kind": candidate.kind,
                "place": candidate.place,
                "origin": candidate.origin,
                "reason": hide_logins(candidate.reason),
                "from_index": candidate.file is not None,
                "has_sdist": any(other.kind == "source" for other in others),
                "is_root": root is not None,
                "source": root.source if root else -1,
                "config_settings": root.config_settings if root else [],
                "needs": sorted(requires[name] & chosen.keys() - {name}),
                "build_needs": sorted(for_build & chosen.keys() - {name}),
            }
        )
    return packages


def main() -> None:
    indexes = Indexes(REQUEST["offline"])
    inputs = read_inputs(REQUEST, indexes)
    if inputs.variables:
        os.environ.update(inputs.variables)
        indexes = Indexes(REQUEST["offline"])
    provider = Provider(inputs, Finder(REQUEST, indexes, inputs))
    packages = describe(provider, resolve(provider))
    reply = {
        "packages": packages,
        "variables": inputs.variables,
        "warnings": list(map(hide_logins, inputs.warnings)),
        "provisional": provider.provisional,
    }
    json.dump(reply, sys.stdout)


try:
    main()
except (Exception, SystemExit) as error:  # pip and the libraries inside it have many kinds.
    sys.exit(hide_logins(error) or repr(error))
