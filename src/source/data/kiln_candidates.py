"""The forms in which a package can be had: installed, as a ready wheel, or as source."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import kiln_facts
from kiln_facts import Facts
from kiln_files import SDIST, WHEEL, download, file_name, suits_python, version_of
from kiln_inputs import ARCHIVE, HASH_FIELD, File, Inputs, Wanted, local_path
from kiln_requirements import installed, packaging

NO_HASH = "the file requires hashes, and states none for this package"


@dataclass(eq=False)
class Candidate:
    name: str
    kind: str  # "installed", "wheel", "source" or "failed"
    version: Any = None  # None: not known before it is built.
    file: File | None = None
    place: str = ""  # Where it is on this machine, or a git URL.
    origin: str = ""  # Where it came from, as a SOURCE.
    reason: str = ""  # Why it failed.
    facts: Facts | None = None


@functools.cache
def tag_ranks() -> dict[str, int]:
    return {str(tag): rank for rank, tag in enumerate(packaging("tags").sys_tags())}


def rank_of(file: File) -> int | None:
    """The lower the better. None for a wheel of another platform."""
    ranks = tag_ranks()
    if not file.name.endswith(".whl"):
        return len(ranks)
    tags = packaging("tags").parse_tag("-".join(file.name[:-4].split("-")[-3:]))
    return min((ranks[str(tag)] for tag in tags if str(tag) in ranks), default=None)


def hash_of(path: Path, kind: str) -> str:
    hasher = hashlib.new(kind)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()


def has_hash(path: Path, stated: str) -> bool:
    kind, _, value = stated.partition(":")
    return hash_of(path, kind) == value


class Finder:
    """Listings and downloads are kept in the request's folder, for the rounds that follow."""

    def __init__(self, request: Any, indexes: Any, inputs: Inputs) -> None:
        self.request, self.indexes, self.inputs = request, indexes, inputs
        self.folder = Path(request["folder"])
        self.listed: dict[str, list[Candidate]] = {}
        self.faults: dict[str, list[str]] = {}
        self.hashes: dict[str, list[str]] = {}
        for wanted in inputs.wanted + inputs.constraints:
            if wanted.hashes and not inputs.has_lock:
                self.hashes.setdefault(wanted.name, []).extend(wanted.hashes)
        self.require_hashes = inputs.require_hashes or bool(self.hashes)

    def ask_index(self, name: str) -> list[File]:
        files = []
        for listed in self.indexes.list_project(name):
            link = listed.link
            version = version_of(link, name, WHEEL) or version_of(link, name, SDIST)
            if version is None or not listed.accepted or not suits_python(link):
                continue
            separate = link.metadata_link() if hasattr(link, "metadata_link") else None
            hashes = [f"{link.hash_name}:{link.hash.lower()}"] if link.hash else []
            metadata_url = separate.url if separate else ""
            files.append(
                File(link.url, link.filename, str(version), hashes, metadata_url, link.is_yanked)
            )
        return files

    def files_of(self, name: str) -> list[File]:
        if name in self.inputs.locked:
            return self.inputs.locked[name]
        kept = self.folder / f"listing-{name}.json"
        if not kept.exists():
            self.indexes.faults.clear()
            files = [asdict(file) for file in self.ask_index(name)]
            kept.write_text(json.dumps([files, self.indexes.faults]))
        files, self.faults[name] = json.loads(kept.read_text())
        return [File(**file) for file in files]

    def is_allowed(self, name: str, file: File) -> bool:
        barred, named = self.inputs.no_binary, self.inputs.only_binary
        if not file.name.endswith(".whl"):
            barred, named = named, barred
        if name in barred or (":all:" in barred and name not in named):
            return False
        allowed = self.hashes.get(name, [])
        kinds = {stated.partition(":")[0] for stated in allowed}
        return all(h in allowed or h.partition(":")[0] not in kinds for h in file.hashes)

    def from_index(self, name: str) -> list[Candidate]:
        """The newest first. Of one release, wheels come before its sdist."""
        if name not in self.listed:
            parse = packaging("version").Version
            files = [
                f
                for f in self.files_of(name)
                if rank_of(f) is not None and self.is_allowed(name, f)
            ]
            files.sort(key=lambda file: rank_of(file) or 0)
            self.listed[name] = found = [
                Candidate(
                    name, "wheel" if f.name.endswith(".whl") else "source", parse(f.version), f
                )
                for f in files
            ]
            found.sort(
                key=lambda c: (parse(c.version.public), c.kind == "wheel", c.version), reverse=True
            )
            if self.inputs.prefer_binary:
                found.sort(key=lambda candidate: candidate.kind != "wheel")
        return self.listed[name]

    @functools.cache  # noqa: B019
    def from_environment(self, name: str) -> Candidate | None:
        found = installed(name)
        if found is None:
            return None
        facts = Facts(name, found.version, list(found.requires or []))
        version = packaging("version").Version(found.version)
        return Candidate(name, "installed", version, facts=facts)

    def fetch(self, url: str, hashes: list[str], allowed: list[str]) -> str:
        folder = self.folder / hashlib.sha256(url.encode()).hexdigest()[:16]
        name = file_name(url)
        path = folder / name
        earlier = Path(self.request["output"], name)
        if not path.exists():
            partial = folder / "partial"
            partial.mkdir(parents=True, exist_ok=True)
            if hashes and earlier.is_file() and all(has_hash(earlier, h) for h in hashes):
                shutil.copyfile(earlier, partial / name)
            else:
                pairs = [(h.partition(":")[0], h.partition(":")[2]) for h in hashes]
                download(self.indexes, url, pairs, partial, self.request["offline"])
            if allowed and not any(has_hash(partial / name, stated) for stated in allowed):
                raise ValueError(f"{name} has none of the hashes that are stated for it")
            (partial / name).rename(path)
        return str(path)

    def from_place(self, wanted: Wanted) -> Candidate:
        candidate = Candidate(wanted.name, "source", origin=wanted.place, place=wanted.place)
        url, _, fragment = wanted.place.partition("#")
        subdirectory = dict(parse_qsl(fragment)).get("subdirectory", "")
        facts = Facts()
        if re.match(r"(hg|svn|bzr)\+", url):
            raise ValueError(
                "only git repositories can be fetched; check it out, and name the folder"
            )
        if url.startswith(("git+", "git@")):
            if wanted.hashes:
                raise ValueError("it is a repository, which has no hash to check")
        else:
            path = local_path(url) if url.startswith("file:") else wanted.place
            if os.path.isdir(path):
                candidate.origin = candidate.place = os.path.join(path, subdirectory).rstrip("/")
            elif "://" in wanted.place:
                has_own_hash = HASH_FIELD.search(fragment)
                if self.require_hashes and not wanted.hashes and not has_own_hash:
                    raise ValueError(NO_HASH)
                path = candidate.place = self.fetch(wanted.place, [], wanted.hashes)
                if not ARCHIVE.fullmatch(path) and not has_own_hash:
                    # As a SOURCE, it would be taken for a repository.
                    field = "sha256=" + hash_of(Path(path), "sha256")
                    candidate.origin += ("&" if fragment else "#") + field
                if subdirectory:
                    candidate.place = f"{Path(path).as_uri()}#subdirectory={subdirectory}"
            if path.endswith(".whl"):
                candidate.kind, facts = "wheel", kiln_facts.of_wheel(path)
            else:
                facts = kiln_facts.of_source(path, subdirectory)
                facts.version = ""
        facts.requires = facts.requires or wanted.requires
        candidate.facts = facts = self.as_built(candidate, facts)
        candidate.name = facts.name if facts.version else wanted.name or facts.name
        candidate.version = packaging("version").Version(facts.version) if facts.version else None
        return candidate

    def as_built(self, candidate: Candidate, facts: Facts) -> Facts:
        if wheel := self.request["built"].get(candidate.place):
            built = kiln_facts.of_wheel(wheel)
            facts.name, facts.version, facts.requires = built.name, built.version, built.requires
        return facts

    def obtain(self, candidate: Candidate) -> None:
        file = candidate.file
        if file and not candidate.place:
            if self.require_hashes and candidate.name not in self.hashes:
                raise ValueError(NO_HASH)
            candidate.place = self.fetch(file.url, file.hashes, self.hashes.get(candidate.name, []))
            candidate.origin = f"{candidate.name}=={candidate.version}"

    def facts_of(self, candidate: Candidate) -> Facts:
        file = candidate.file
        if candidate.facts is None and file:
            if candidate.kind == "wheel" and file.metadata_url:
                text = Path(self.fetch(file.metadata_url, [], [])).read_bytes()
                candidate.facts = kiln_facts.of_metadata(text)
            else:
                self.obtain(candidate)
                read = kiln_facts.of_wheel if candidate.kind == "wheel" else kiln_facts.of_source
                candidate.facts = self.as_built(candidate, read(candidate.place))
        return candidate.facts or Facts()

    def matching(self, name: str, specifier: Any) -> Iterator[Candidate]:
        exact = any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)
        listed = [c for c in self.from_index(name) if exact or not (c.file and c.file.yanked)]
        prereleases = getattr(self.indexes.options, "pre", False) or "PIP_PRE" in os.environ or None
        versions = set(specifier.filter({c.version for c in listed}, prereleases))
        return (candidate for candidate in listed if candidate.version in versions)
