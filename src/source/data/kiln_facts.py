"""What a package says of itself, read without running any of its code."""

from __future__ import annotations

import email
import re
import tarfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from kiln_inputs import read_toml
from kiln_requirements import normalize

FILES = ("PKG-INFO", "pyproject.toml", "setup.py", "setup.cfg")
MOST_BYTES = 4 << 20


@dataclass
class Facts:
    name: str = ""
    version: str = ""
    # Of a source these are a forecast: its wheel has the last word.
    requires: list[str] = field(default_factory=list)
    build_requires: list[str] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)  # By its setup.py, as names of packages.


def of_metadata(text: bytes) -> Facts:
    fields = email.message_from_bytes(text)
    requires = [str(line) for line in fields.get_all("Requires-Dist", [])]
    return Facts(normalize(str(fields["Name"] or "")), str(fields["Version"] or ""), requires)


def of_wheel(path: str) -> Facts:
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return of_metadata(wheel.read(name))
    raise ValueError(f"{path} has no METADATA")


def files_of(path: Path, subdirectory: str) -> dict[str, bytes]:
    if path.is_dir():
        folder = path / subdirectory
        return {name: (folder / name).read_bytes() for name in FILES if (folder / name).is_file()}

    def is_wanted(member: str, size: int) -> bool:
        inside = Path(*Path(member).parts[1:])
        in_egg_info = inside.name == "requires.txt" and inside.parent.suffix == ".egg-info"
        at_top = inside.name in FILES and inside.parent == Path(subdirectory)
        return size < MOST_BYTES and (at_top or in_egg_info)

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = [i.filename for i in archive.infolist() if is_wanted(i.filename, i.file_size)]
            return {Path(name).name: archive.read(name) for name in names}
    files = {}
    with tarfile.open(path, "r|*") as stream:
        for member in stream:
            wanted = member.isfile() and is_wanted(member.name, member.size)
            content = stream.extractfile(member) if wanted else None
            if content:
                files[Path(member.name).name] = content.read()
    return files


def of_source(path: str, subdirectory: str = "") -> Facts:
    """What cannot be read is left for the build to report."""
    try:
        files = files_of(Path(path), subdirectory)
        texts = {name: data.decode("utf-8-sig", "replace") for name, data in files.items()}
        settings = read_toml(texts.get("pyproject.toml", ""))
    except (OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        return Facts()
    facts = of_metadata(files.get("PKG-INFO", b""))
    project = settings.get("project", {})
    script = texts.get("setup.py", "")
    named = re.search(r"""\bsetup\(\s*name\s*=\s*["']([\w.-]+)["']\s*,""", script) or re.search(
        r"(?m)^name\s*=\s*([\w.-]+)\s*$", texts.get("setup.cfg", "")
    )
    facts.name = normalize(str(project.get("name", ""))) or facts.name
    facts.name = facts.name or (normalize(named[1]) if named else "")
    old_style = re.split(r"(?m)^\[", texts.get("requires.txt", ""))[0].splitlines()
    facts.requires = list(project.get("dependencies", facts.requires or filter(None, old_style)))
    facts.build_requires = list(settings.get("build-system", {}).get("requires", []))
    facts.imports = set(map(normalize, re.findall(r"(?m)^\s*(?:import|from)\s+(\w+)", script)))
    return facts
