"""What uv's settings say of indexes. uv itself is asked, in the current folder."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

PUBLIC = "https://pypi.org/simple"


@dataclass
class UvSettings:
    default: str = PUBLIC
    first: list[str] = field(default_factory=list)  # Each is asked before those after it.
    find_links: list[str] = field(default_factory=list)
    flat: set[str] = field(default_factory=set)  # Indexes that are one page of links.
    insecure_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    best_match: bool = False  # All indexes count alike, as for pip.
    keyring: bool = False


def program() -> str | None:
    return shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable))


def run(*arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
    command = [program() or "uv", "--offline", "--no-cache", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def stored_login(url: str) -> str | None:
    """The Authorization header that `uv auth login` has kept for it."""
    request = json.dumps({"uri": without_login(url) + "/"})
    answer = run("auth", "helper", "--protocol=bazel", "get", text=request) if program() else None
    if answer is None or answer.returncode != 0:
        return None
    return next(iter(json.loads(answer.stdout)["headers"].get("Authorization", [])), None)


def with_login(url: str, name: str) -> str:
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    login = [os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    if not any(login):
        return url
    parts = urlsplit(without_login(url))
    return parts._replace(
        netloc=":".join(quote(part, safe="") for part in login) + "@" + parts.netloc
    ).geturl()


def add_details(settings: UvSettings) -> None:
    """Only uv's debugging output has these. Where its form changes, the defaults stay."""
    shown = re.sub(r"\s+", "", run("pip", "compile", "-", "--show-settings").stdout)
    settings.no_index = "no_index:true" in shown
    settings.best_match = "index_strategy:UnsafeBestMatch" in shown
    settings.keyring = "keyring_provider:Subprocess" in shown
    settings.insecure_hosts = re.findall(r'Host\{scheme:[^{}]*?host:"([^"]+)"', shown)
    for index in shown.split("Index{name:")[1:]:
        given = re.search(r'given:Some\("([^"]+)"', index)
        name = re.match(r'Some\(IndexName\("([^"]+)"', index)
        address = without_login(given[1]) if given else ""
        if "format:Flat" in index:
            settings.flat.add(address)
        settings.default, *settings.first = (
            with_login(url, name[1]) if name and without_login(url) == address else url
            for url in [settings.default, *settings.first]
        )


def from_variables() -> UvSettings:
    """Without uv, its variables still say where a private name is to be looked for."""

    def urls(*names: str) -> list[str]:
        words = " ".join(os.environ.get(name, "") for name in names).split()
        return [re.sub(r"^[\w.-]+=", "", word) for word in words]

    default = [*urls("UV_DEFAULT_INDEX", "UV_INDEX_URL"), PUBLIC][0]
    links = os.environ.get("UV_FIND_LINKS", "").replace(",", " ").split()
    return UvSettings(default, urls("UV_INDEX", "UV_EXTRA_INDEX_URL"), links)


def read_settings() -> UvSettings:
    if program() is None:
        return from_variables()
    emit = ["--emit-index-url", "--emit-find-links", "--no-header", "--python", sys.executable]
    answer = run("pip", "compile", "-", *emit)
    if answer.returncode != 0:
        sys.exit(f"uv cannot read its settings, which may name an index:\n{answer.stderr.strip()}")
    lines = [line.partition(" ")[::2] for line in answer.stdout.splitlines()]

    def values(option: str) -> list[str]:
        return [value for name, value in lines if name == option]

    default = [*values("--index-url"), PUBLIC][0]
    settings = UvSettings(default, values("--extra-index-url"), values("--find-links"))
    add_details(settings)
    return settings
