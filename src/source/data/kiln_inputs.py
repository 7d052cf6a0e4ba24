"""What the user asked for: SOURCEs, requirements files as pip reads them, and lock files."""

from __future__ import annotations

import importlib
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import kiln_uv
from kiln_requirements import normalize, packaging

ARCHIVE = re.compile(r".+\.(whl|zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz|zst))", re.I)
HASH_FIELD = re.compile(r"(^|&)(sha|md5)\w*=")  # In a URL's fragment.


@dataclass
class Wanted:
    name: str = ""  # Empty if only the project itself can tell.
    specifier: str = ""
    extras: tuple[str, ...] = ()
    place: str = ""  # A path or a URL, for one that does not come from an index.
    hashes: list[str] = field(default_factory=list)  # "sha256:HEX"; a file must have one of them.
    config_settings: list[str] = field(default_factory=list)
    source: int = -1  # Which SOURCE it is.
    from_source: bool = False
    labelled: bool = False
    requires: list[str] = field(default_factory=list)  # As far as the caller knows.


@dataclass
class File:
    """A wheel or an sdist that an index or a lock file lists."""

    url: str
    name: str
    version: str
    hashes: list[str]  # It must have all of them.
    metadata_url: str = ""
    yanked: bool = False


@dataclass
class Inputs:
    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Wanted] = field(default_factory=list)
    locked: dict[str, list[File]] = field(default_factory=dict)
    no_binary: set[str] = field(default_factory=set)
    only_binary: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)  # The files' index options, for pip.
    has_lock: bool = False
    require_hashes: bool = False
    prefer_binary: bool = False
    warnings: list[str] = field(default_factory=list)


def pip_module(name: str) -> Any:
    return importlib.import_module("pip._internal." + name)


def read_toml(text: str) -> Any:
    name = "tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli"
    return importlib.import_module(name).loads(text)


def local_path(url: str) -> str:
    return url2pathname(urlsplit(url).path)


def parse_line(text: str, editable: bool = False) -> Wanted | None:
    """None if its marker does not hold here."""
    constructors = pip_module("req.constructors")
    if editable:
        parts = constructors.parse_req_from_editable(text)
    else:
        parts = constructors.parse_req_from_line(text, None)
    requirement = parts.requirement
    markers = [parts.markers, requirement and requirement.marker]
    if not all(marker.evaluate({"extra": ""}) for marker in markers if marker):
        return None
    wanted = Wanted(extras=tuple(parts.extras or (requirement.extras if requirement else ())))
    if requirement:
        wanted.name, wanted.specifier = normalize(requirement.name), str(requirement.specifier)
    wanted.place = parts.link.url if parts.link else (requirement and requirement.url) or ""
    return wanted


def parse_source(text: str) -> Wanted | None:
    """Unlike pip, a command line takes a folder by its bare name, and git by a bare URL."""
    if os.path.exists(text):
        describes_folder = os.path.basename(text) in ("setup.py", "pyproject.toml")
        return Wanted(place=os.path.abspath(os.path.dirname(text) if describes_folder else text))
    wanted = Wanted(place=text) if text.startswith("git@") else parse_line(text)
    if wanted and re.match(r"(https?|ssh|git)://", wanted.place):
        url = urlsplit(wanted.place)
        if not ARCHIVE.fullmatch(url.path) and not HASH_FIELD.search(url.fragment):
            wanted.place = "git+" + wanted.place
    return wanted


def take_options(line: Any, inputs: Inputs) -> None:
    options, variables = line.opts, inputs.variables

    def extend(variable: str, places: list[str]) -> None:
        if places:
            variables[variable] = " ".join([*variables.get(variable, "").split(), *places])

    def beside_file(place: str) -> str:
        found = [p for p in (Path(line.filename).parent / place, Path(place)) if p.exists()]
        return found[0].resolve().as_uri() if found else place

    if options.index_url and options.index_url.rstrip("/") != "https://pypi.org/simple":
        variables["PIP_INDEX_URL"] = options.index_url
    extend("PIP_EXTRA_INDEX_URL", options.extra_index_urls)
    extend("PIP_FIND_LINKS", [beside_file(place) for place in options.find_links])
    extend("PIP_TRUSTED_HOST", options.trusted_hosts or [])
    if options.no_index:
        variables["PIP_NO_INDEX"] = "1"
    releases = getattr(options, "release_control", None)
    if getattr(options, "pre", False) or ":all:" in getattr(releases, "all_releases", ()):
        variables["PIP_PRE"] = "1"
    inputs.require_hashes |= bool(options.require_hashes)
    inputs.prefer_binary |= bool(options.prefer_binary)
    inputs.no_binary |= options.format_control.no_binary
    inputs.only_binary |= options.format_control.only_binary


def make_parser(request: Any, session: Any) -> Any:
    """pip's parser, which is also given the files that were pipes, and names each that is bad."""
    module = pip_module("req.req_file")
    read = module.get_file_content

    def content(name: str, *more: Any, **options: Any) -> Any:
        if request["offline"] and name.startswith(("http:", "https:")):
            raise OSError("it would have to be downloaded, and --offline is set")
        text = request["texts"].get(name)
        return read(name, *more, **options) if text is None else (name, text)

    def parse_file(name: str, is_constraint: bool) -> Any:
        try:
            return list(type(parser)._parse_file(parser, name, is_constraint))
        except Exception as error:  # pip has many kinds.
            sys.exit(f"{name}: {error}")

    parser = module.RequirementsFileParser(session, module.get_line_parser(None))
    module.get_file_content, parser._parse_file = content, parse_file
    return parser


def read_requirements(lines: Any, inputs: Inputs) -> None:
    for line in lines:
        text, where = getattr(line, "requirement", None), f"{line.filename}:{line.lineno}"
        if text is None:
            take_options(line, inputs)
            continue
        try:
            wanted = parse_line(text, line.is_editable)
        except Exception as error:  # pip has many kinds.
            sys.exit(f"{where}: {error}")
        if wanted is None:
            continue
        if line.is_editable:
            inputs.warnings.append(f"{where}: building a wheel, which is not editable")
        for kind, values in (line.opts.hashes or {}).items():
            wanted.hashes += [f"{kind}:{value.lower()}" for value in values]
        for name, values in (getattr(line.opts, "config_settings", None) or {}).items():
            listed = [values] if isinstance(values, str) else values
            wanted.config_settings += [f"{name}={value}" for value in listed]
        (inputs.constraints if line.constraint else inputs.wanted).append(wanted)


def read_pylock(lock: Any, folder: Path, inputs: Inputs) -> None:
    """PEP 751."""
    inputs.has_lock = True
    chosen = {"extras": frozenset(), "dependency_groups": frozenset(lock.get("default-groups", ()))}

    def url_of(entry: Any) -> str:
        return entry.get("url") or (folder / entry["path"]).resolve().as_uri()  # type: ignore[no-any-return]

    def hashes_of(entry: Any) -> list[str]:
        return [f"{kind}:{value.lower()}" for kind, value in entry.get("hashes", {}).items()]

    for package in lock.get("packages", []):
        marker = package.get("marker")
        if marker and not packaging("markers").Marker(marker).evaluate(chosen):
            continue
        wanted = Wanted(normalize(package["name"]))
        direct = package.get("directory") or package.get("archive") or package.get("vcs")
        if direct is None:
            wanted.specifier = f"=={package['version']}"
            entries = [*package.get("wheels", []), *filter(None, [package.get("sdist")])]
            inputs.locked[wanted.name] = [
                File(url, os.path.basename(local_path(url)), package["version"], hashes_of(entry))
                for entry in entries
                for url in [url_of(entry)]
            ]
        else:
            wanted.place, wanted.hashes = url_of(direct), hashes_of(direct)
            if "vcs" in package:
                wanted.place = f"{direct['type']}+{wanted.place}@{direct['commit-id']}"
            if direct.get("subdirectory"):
                wanted.place += "#subdirectory=" + direct["subdirectory"]
        inputs.wanted.append(wanted)


def export_uv_lock(folder: Path) -> str:
    """--frozen, since checking the lock against the project could run its setup.py."""
    uv = kiln_uv.program()
    if uv is None:
        sys.exit(f"reading {folder / 'uv.lock'} takes uv; run `pip install uv`")
    command = [uv, "export", "--frozen", "--offline", "--no-cache", "--format", "pylock.toml"]
    answer = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if answer.returncode != 0:
        sys.exit(f"uv cannot read {folder / 'uv.lock'}:\n{answer.stderr.strip()}")
    return answer.stdout


def read_file(name: str, parser: Any, inputs: Inputs) -> None:
    path = Path(name).absolute()
    folder = path if path.is_dir() else path.parent
    if path.is_dir() or path.name in ("uv.lock", "pyproject.toml"):
        if (folder / "uv.lock").exists():
            return read_pylock(read_toml(export_uv_lock(folder)), folder, inputs)
        if path.name != "pyproject.toml":
            sys.exit(f"{folder} has no uv.lock; run `uv lock` there")
    if path.suffix != ".toml":
        return read_requirements(parser.parse(name, False), inputs)
    try:
        document = read_toml(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        sys.exit(f"{name}: {error}")
    if path.name != "pyproject.toml":
        if not str(document.get("lock-version", "")).startswith("1."):
            sys.exit(f"{name} is not a pylock.toml with a lock-version of 1")
        return read_pylock(document, folder, inputs)
    lines = document.get("project", {}).get("dependencies")
    if lines is None:
        sys.exit(f"{name} has no dependencies under [project]; export them to a requirements file")
    for line in lines:
        try:
            inputs.wanted += filter(None, [parse_line(line)])
        except Exception as error:
            sys.exit(f"{name}: {error}")
    return None


def read_inputs(request: Any, indexes: Any) -> Inputs:
    settings = indexes.command.parse_args([])[0]
    inputs = Inputs(
        no_binary=set(settings.format_control.no_binary),
        only_binary=set(settings.format_control.only_binary),
        prefer_binary=bool(settings.prefer_binary),
    )
    lists = ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST")
    given = (settings.extra_index_urls, settings.find_links, settings.trusted_hosts)
    inputs.variables = {name: " ".join(values) for name, values in zip(lists, given) if values}
    before = dict(inputs.variables)
    for number, source in enumerate(request["sources"]):
        wanted = parse_source(source["text"])
        if wanted:
            wanted.name = wanted.name or source["name"]
            wanted.extras += tuple(source["extras"])
            wanted.source, wanted.from_source = number, source["from_source"]
            wanted.requires, wanted.labelled = source["needs"], source["labelled"]
            inputs.wanted.append(wanted)
    parser = make_parser(request, indexes.session)
    for name in request["files"]:
        read_file(name, parser, inputs)
    # From PIP_CONSTRAINT or pip's settings. A lock has made every choice.
    for name in [] if inputs.has_lock else settings.constraints:
        read_requirements(parser.parse(name, True), inputs)
    inputs.variables = {k: v for k, v in inputs.variables.items() if before.get(k) != v}
    return inputs
