"""The files that an index lists: which release each is, and getting one."""

from __future__ import annotations

import hashlib
import itertools
import os
import platform
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from kiln_index import Indexes
from kiln_requirements import packaging

SDIST = re.compile(r"(.+)\.(tar\.gz|tgz|tar\.bz2|tar\.xz|zip)")
WHEEL = re.compile(r"([^-]+-[^-]+)-.+\.whl")


def version_of(link: Any, name: str, kind: re.Pattern[str]) -> Any:
    """None unless it is a file of that kind and project."""
    stem = kind.fullmatch(link.filename)
    prefix = re.match(name.replace("-", "[-_.]+") + "-", stem[1], re.I) if stem else None
    try:
        return packaging("version").Version(stem[1][prefix.end() :]) if stem and prefix else None
    except ValueError:
        return None


def suits_python(link: Any) -> bool:
    try:
        pythons = packaging("specifiers").SpecifierSet(link.requires_python or "")
    except ValueError:
        return True  # As pip has it.
    return bool(pythons.contains(platform.python_version().rstrip("+"), True))


def file_name(url: str) -> str:
    return os.path.basename(unquote(urlsplit(url).path)) or "download"


def download(
    indexes: Indexes, url: str, hashes: list[tuple[str, str]], folder: Path, offline: bool
) -> str:
    if offline and not url.startswith("file:"):
        raise OSError("it would have to be downloaded, and --offline is set")
    name = file_name(url)
    stated = itertools.chain(hashes, parse_qsl(urlsplit(url).fragment))
    known = hashlib.algorithms_guaranteed - {"shake_128", "shake_256"}
    checks = [(hashlib.new(kind), value) for kind, value in stated if kind in known]
    with (folder / name).open("wb") as file:
        for chunk in indexes.read(url):
            file.write(chunk)
            for hasher, _ in checks:
                hasher.update(chunk)
    for hasher, value in checks:
        if hasher.hexdigest() != value.lower():
            raise OSError(f"{name} does not have the {hasher.name} hash that its link states")
    return name
