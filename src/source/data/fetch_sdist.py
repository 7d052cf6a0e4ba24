"""Downloads an sdist: fetch_sdist.py < request.

The request has "folder", "offline", and "requirement", or "url", or a "project" and its "file".
The reply, on stdout, has "file", "remote" and "warnings".
"""

from __future__ import annotations

import email
import io
import json
import platform
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

from kiln_files import SDIST, WHEEL, download, suits_python, version_of
from kiln_index import Indexes, Listed
from kiln_requirements import normalize, packaging

REQUEST = json.load(sys.stdin)
MOST_WHEEL_BYTES = 64 << 20  # Of one that is read only for its metadata.
WARNINGS: list[str] = []


def metadata_of(indexes: Indexes, wheel: Any) -> bytes:
    separate = wheel.metadata_link() if hasattr(wheel, "metadata_link") else None
    content = bytearray()
    for chunk in indexes.read((separate or wheel).url):
        content += chunk
        if len(content) > MOST_WHEEL_BYTES:
            return b""
    if separate:
        return bytes(content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
    return archive.read(names[0]) if names else b""


def way_to_source(indexes: Indexes, wheel: Any) -> str:
    try:
        fields = email.message_from_bytes(metadata_of(indexes, wheel))
    except (OSError, zipfile.BadZipFile):
        fields = email.message_from_bytes(b"")
    urls = [*fields.get_all("Project-URL", []), *fields.get_all("Home-page", [])]
    for pattern in (
        r"^(?:source|source code|repository|code)\s*,\s*(https?://\S+)",
        r"(https://(?:github|gitlab|codeberg|bitbucket)\.\w+/[\w.-]+/[\w.-]+)",
    ):
        for found in (re.search(pattern, str(url), re.I) for url in urls):
            if found:
                return f"to build that, give its repository: git+{found[1].rstrip('/')}@TAG"
    return "to build that, give the git URL of its repository"


def why_not_built(indexes: Indexes, version: Any, sdist: Listed | None, wheel: Any) -> str:
    if sdist is None:
        return f"{version} has no sdist; {way_to_source(indexes, wheel)}"
    if not suits_python(sdist.link):
        here = platform.python_version()
        return f"{version} needs Python {sdist.link.requires_python}, and this is {here}"
    return f"pip's settings rule out {version}"


def choose(indexes: Indexes, text: str) -> Any:
    requirement = packaging("requirements").Requirement(text)
    name = normalize(requirement.name)
    exact = any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    sdists: dict[Any, Listed] = {}
    wheels: dict[Any, Any] = {}
    for listed in indexes.list_project(name):
        if exact or not listed.link.is_yanked:
            sdists.setdefault(version_of(listed.link, name, SDIST), listed)
            wheels.setdefault(version_of(listed.link, name, WHEEL), listed.link)
    for files in (sdists, wheels):
        files.pop(None, None)
    prereleases = getattr(indexes.options, "pre", False) or None
    fitting = sorted(requirement.specifier.filter({*sdists, *wheels}, prereleases), reverse=True)
    usable = [
        v for v in fitting if v in sdists and sdists[v].accepted and suits_python(sdists[v].link)
    ]
    reasons = []
    if fitting and fitting[:1] != usable[:1]:
        newest = fitting[0]
        reasons = [why_not_built(indexes, newest, sdists.get(newest), wheels.get(newest))]
    if usable:
        WARNINGS.extend(f"building {name} {usable[0]}, not the newest: {why}" for why in reasons)
        WARNINGS.extend(f"going on without an index: {fault}" for fault in indexes.faults)
        return sdists[usable[0]].link
    if not reasons and sdists:
        reasons = ["no sdist fits; the newest are " + ", ".join(map(str, sorted(sdists)[-8:]))]
    if REQUEST["offline"]:
        reasons.append("it has not been downloaded before, and --offline is set")
    sys.exit("; ".join(reasons + indexes.faults) or "no sdist of it was found")


def find_file(indexes: Indexes, project: str, file: str) -> Any:
    for listed in indexes.list_project(normalize(project)):
        if listed.link.filename == file:
            return listed.link
    sys.exit("; ".join(indexes.faults) or "the package index has no such file")


def main() -> None:
    indexes = Indexes(REQUEST["offline"])
    url, hashes = REQUEST.get("url"), []
    if url is None:
        if "file" in REQUEST:
            link = find_file(indexes, REQUEST["project"], REQUEST["file"])
        else:
            link = choose(indexes, REQUEST["requirement"])
        url, hashes = link.url, [(link.hash_name, link.hash)]
    file = download(indexes, url, hashes, Path(REQUEST["folder"]), REQUEST["offline"])
    reply = {"file": file, "remote": not url.startswith("file:"), "warnings": WARNINGS}
    json.dump(reply, sys.stdout)


try:
    main()
except Exception as error:  # pip and the libraries inside it have many kinds.
    sys.exit(str(error) or repr(error))
