"""The package indexes, reached through pip's own code, with its settings, logins and retries.

`pip download` would run a project's setup.py, unconfined, and uv has no command that only
downloads. So pip is used as a library, through the two methods that pip-tools also relies on.

uv's settings count too, by uv's rule that the first index that has a name owns it:
  1. each of uv's further indexes;
  2. the default index together with pip's extra ones. That is pip's, or uv's if pip names none.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kiln_uv
from kiln_uv import PUBLIC, without_login


def unpacked(wheel: Path) -> Path:
    """From its wheel, pip would be compiled anew in every run, which takes seconds."""
    if not os.environ.get("TORCHKILN_PIP_FOLDER"):
        return wheel
    folder = Path(os.environ["TORCHKILN_PIP_FOLDER"], wheel.stem)
    with contextlib.suppress(OSError):
        if not folder.exists():
            partial = folder.with_name(f".partial-{os.getpid()}")
            shutil.unpack_archive(wheel, partial, "zip")
            partial.rename(folder)
    sys.dont_write_bytecode = not folder.exists()
    return folder if folder.exists() else wheel


def borrow_pip() -> None:
    """For an environment without pip: the one that comes with Python, or else the one on PATH."""
    ensurepip = importlib.util.find_spec("ensurepip")
    bundled = Path(ensurepip.origin).parent.glob("_bundled/pip-*") if ensurepip else []  # type: ignore[arg-type]
    sys.path += [str(unpacked(wheel)) for wheel in bundled]
    program = shutil.which("pip3")
    if importlib.util.find_spec("pip") is None and program:
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        sys.path += re.findall(r" from (.+)/pip \(", said)
    if importlib.util.find_spec("pip") is None:
        sys.exit("downloading takes pip; install it in the environment or on PATH")


@dataclass
class Listed:
    link: Any  # pip's Link.
    accepted: bool  # By pip's settings, Requires-Python aside.


class Indexes:
    def __init__(self, offline: bool) -> None:
        has_pip = importlib.util.find_spec("pip") is not None
        if not has_pip:
            borrow_pip()
        sys.dont_write_bytecode = False  # Compiling pip takes over a second.
        self.command = importlib.import_module("pip._internal.commands").create_command("install")
        self.options = options = self.command.parse_args(["--no-input", "--no-cache-dir"])[0]
        options.format_control.only_binary.clear()  # Source is what was asked for.
        options.format_control.no_binary.clear()
        options.cert = options.cert or os.environ.get("SSL_CERT_FILE")
        options.client_cert = options.client_cert or os.environ.get("SSL_CLIENT_CERT")

        self.uv = uv = kiln_uv.read_settings()
        pips = options.index_url.rstrip("/") != PUBLIC and (has_pip or uv.default == PUBLIC)
        last = [options.index_url if pips else uv.default, *options.extra_index_urls]
        self.groups = [uv.first + last] if uv.best_match else [*([i] for i in uv.first), last]
        if offline or options.no_index or uv.no_index:
            self.groups = []
        self.find_links = [
            place
            for place in options.find_links + uv.find_links
            if not offline or not place.startswith(("http:", "https:"))
        ]
        self.uvs = [url for url in [uv.default, *uv.first, *uv.find_links] if url != PUBLIC]
        plain = [urlsplit(without_login(url)).netloc for url in self.uvs if url.startswith("http:")]
        options.trusted_hosts = [*options.trusted_hosts, *uv.insecure_hosts, *plain]
        if uv.keyring:
            options.keyring_provider = "subprocess"
        options.index_url, options.extra_index_urls = last[0], uv.first + last[1:]  # For logins.
        self.session = self.command._build_session(options)
        self.session.hooks["response"].append(self.on_response)
        self.statuses: list[int] = []
        self.stored_logins: dict[str, str | None] = {}  # By host.
        self.faults: list[str] = []

    def on_response(self, response: Any, **sending: Any) -> Any:
        host = urlsplit(response.url).netloc
        index = next((u for u in self.uvs if urlsplit(without_login(u)).netloc == host), None)
        if response.status_code in (401, 403) and index and response.url[:5] == index[:5]:
            if host not in self.stored_logins:
                self.stored_logins[host] = kiln_uv.stored_login(index)
            if self.stored_logins[host]:
                response.close()
                request = response.request.copy()
                request.headers["Authorization"] = self.stored_logins[host]
                response = response.connection.send(request, **sending)
        self.statuses.append(response.status_code)
        return response

    def list_place(self, name: str, place: str, is_index: bool) -> list[Listed]:
        """Adds to `faults` if the place did not answer, which pip passes over in silence."""
        options = self.options
        options.no_index, options.index_url, options.extra_index_urls = not is_index, place, []
        options.find_links = [] if is_index else [place]
        finder = self.command._build_package_finder(
            options, self.session, ignore_requires_python=True
        )
        listed: list[Listed] = []
        judge = finder.get_install_candidate

        def record(evaluator: Any, link: Any) -> None:
            # A page on the network does not get to name files on this machine.
            if not (remote and link.is_file):
                listed.append(Listed(link, judge(evaluator, link) is not None))

        remote = place.startswith(("http:", "https:"))
        finder.get_install_candidate = record
        self.statuses.clear()
        finder.find_all_candidates(name)
        status = self.statuses[-1] if self.statuses else None
        if remote and status not in (200, 404) and not any(each.accepted for each in listed):
            cause = {None: "does not answer", 401: "wants a login (401)"}.get(status)
            self.faults.append(f"{without_login(place)} {cause or f'answers with {status}'}")
        return listed

    def list_project(self, name: str) -> list[Listed]:
        listed = [each for place in self.find_links for each in self.list_place(name, place, False)]
        for group in self.groups:
            known_faults = len(self.faults)
            found = [
                each
                for index in group
                for each in self.list_place(name, index, without_login(index) not in self.uv.flat)
                if re.match(name.replace("-", "[-_.]+") + r"-\d", each.link.filename, re.I)
            ]
            # An index that fails may well own the name, so those after it are not asked.
            if found or len(self.faults) > known_faults:
                return listed + found
        return listed

    def read(self, url: str) -> Iterator[bytes]:
        address = url.partition("#")[0]
        response = self.session.get(address, headers={"Accept-Encoding": "identity"}, stream=True)
        if response.status_code != 200:
            raise OSError(f"{without_login(address)} answers with {response.status_code}")
        chunks = importlib.import_module("pip._internal.network.utils").response_chunks
        yield from chunks(response)
