"""Requirements as PEP 508 defines them, judged by whichever copy of `packaging` is installed."""

from __future__ import annotations

import importlib
import re
import sys
from importlib import metadata
from typing import Any

COPIES = ["", "pip._vendor.", "setuptools._vendor.", "setuptools.extern."]


def try_pip_last() -> None:
    """For a process that goes on to build.

    Up to Python 3.11, a mere attempt to import pip makes setuptools give up its own distutils, and
    then fail on import.
    """
    COPIES.sort(key=lambda parent: parent.startswith("pip"))


def packaging(module: str) -> Any:
    """None if there is no copy at all."""
    for parent in COPIES:
        try:
            if parent.startswith("setuptools"):
                importlib.import_module("setuptools")  # It may put its copy on sys.path.
                if "packaging" in sys.modules:
                    parent = ""
            return importlib.import_module(f"{parent}packaging.{module}")
        except ImportError:
            continue
    return None


def normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed(name: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None


def unmet(texts: list[str], notes: list[str]) -> list[str]:
    """What must be installed next, without dependencies, on the way to meeting `texts`.

    Torch is never among it, nor anything that only Torch needs: a build against any Torch but the
    target's own would not load there.
    """
    if not texts:
        return []
    parser = packaging("requirements")
    if parser is None:
        return ["packaging"]
    wanted: dict[str, Any] = {}
    lacking = set()
    queue = [(text, "", True) for text in texts]
    seen = set(queue)
    for text, extra, direct in queue:
        try:
            requirement = parser.Requirement(text)
        except parser.InvalidRequirement as error:
            if direct:
                sys.exit(f"the build requirement {text!r} is malformed: {error}")
            continue
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        name = normalize(requirement.name)
        found = installed(name)
        fits = found is not None and requirement.specifier.contains(found.version, prereleases=True)
        if name == "torch":
            if found is None:
                sys.exit("the project needs Torch to build, and this environment has none")
            note = f"building against this environment's Torch {found.version}, not {requirement}"
            if not fits and note not in notes:
                notes.append(note)
            continue
        wanted[name] = requirement.specifier & wanted.get(name, requirement.specifier)
        if found is None and requirement.url:
            notes.append(f"{name} comes from a URL, so it is not installed for the build")
        elif found is None or not fits:
            lacking.add(name)
        else:
            needs = {
                (need, its_extra, False)
                for need in found.requires or []
                for its_extra in ("", *requirement.extras)
            }
            queue.extend(sorted(needs - seen))
            seen |= needs
    return [f"{name}{wanted[name]}" for name in sorted(lacking)]
