"""Downloads an sdist into the current folder: fetch_sdist.py < request.

The request has "requirement", or "url", or a "project" and its "file". The reply, on stdout, has
"file" and "remote".

`pip download` would run the project's setup.py, unconfined, to read its metadata. So this reads
the index itself (PEP 503), at the places that pip's and uv's settings name.
"""

from __future__ import annotations

import base64
import configparser
import hashlib
import json
import os
import platform
import re
import ssl
import sys
import urllib.error
import urllib.request
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from kiln_requirements import normalize, packaging

REQUEST = json.load(sys.stdin)
SDIST = re.compile(r"(.+)\.(tar\.gz|tgz|tar\.bz2|tar\.xz|zip)")
LOGINS: dict[str, str] = {}  # By scheme and host.


def setting(name: str, *uv_variables: str) -> str:
    for variable in ("PIP_" + name.upper().replace("-", "_"), *uv_variables):
        if os.environ.get(variable):
            return os.environ[variable]
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = ["/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf"), f"{user}/pip/pip.conf"]
    files += [f"{sys.prefix}/pip.conf", os.environ.get("PIP_CONFIG_FILE", "")]
    config = configparser.RawConfigParser(strict=False)
    config.read(files if files[-1] != os.devnull else [], encoding="utf-8-sig")
    return config.get("install", name, fallback=config.get("global", name, fallback=""))


def read(url: str) -> tuple[str, bytes]:
    """The address after redirects, and what is there."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    site = f"{parts.scheme}://{host}"
    if login:
        LOGINS[site] = base64.b64encode(unquote(login).encode()).decode()
    if REQUEST["offline"] and parts.scheme != "file":
        sys.exit("it would have to be downloaded, and --offline is set")
    address = parts._replace(netloc=host, fragment="").geturl()
    request = urllib.request.Request(address, headers={"Accept": "text/html, */*;q=0.1"})
    if site in LOGINS:
        request.add_unredirected_header("Authorization", "Basic " + LOGINS[site])
    context = ssl.create_default_context(cafile=setting("cert") or None)
    with urllib.request.urlopen(request, timeout=60, context=context) as response:
        return response.url, response.read()


class Links(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.found: list[dict[str, Any]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        link = dict(attrs)
        if tag == "a" and link.get("href"):
            url = urljoin(self.base, link["href"])
            # A page on the network does not get to name files on this machine.
            if urlsplit(url).scheme in ("http", "https", urlsplit(self.base).scheme):
                self.found.append({**link, "href": url})


def links_at(place: str) -> list[dict[str, Any]]:
    path = Path(unquote(urlsplit(place).path) if place.startswith("file:") else place)
    if place.startswith("file:") or "://" not in place:
        path = Path(REQUEST["cwd"], path)
        if not path.exists():
            return []
        if path.is_dir() and not (path / "index.html").exists():
            return [{"href": file.as_uri()} for file in sorted(path.iterdir())]
        place = (path / "index.html" if path.is_dir() else path).as_uri()
    try:
        base, page = read(place)
    except urllib.error.HTTPError as error:
        if error.code in (403, 404):  # How an index says that it has no such project.
            return []
        raise
    links = Links(base)
    links.feed(page.decode(errors="replace"))
    return links.found


def places_for(name: str) -> list[str]:
    places = setting("find-links", "UV_FIND_LINKS").split()
    if REQUEST["offline"] or setting("no-index").lower() in ("1", "true", "yes", "on"):
        return places
    indexes = [
        setting("index-url", "UV_DEFAULT_INDEX", "UV_INDEX_URL") or "https://pypi.org/simple"
    ]
    indexes += setting("extra-index-url", "UV_EXTRA_INDEX_URL").split()
    return places + [f"{index.rstrip('/')}/{name}/" for index in indexes]


def file_name(url: str) -> str:
    return os.path.basename(unquote(urlsplit(url).path))


def version_of(link: dict[str, Any], name: str) -> Any:
    """None unless it is an sdist of that project, for this Python."""
    sdist = SDIST.fullmatch(file_name(link["href"]))
    prefix = re.match(name.replace("-", "[-_.]+") + "-", sdist[1], re.I) if sdist else None
    if sdist is None or prefix is None:
        return None
    try:
        pythons = packaging("specifiers").SpecifierSet(link.get("data-requires-python") or "")
        version = packaging("version").Version(sdist[1][prefix.end() :])
    except ValueError:
        return None
    return version if pythons.contains(platform.python_version().rstrip("+"), True) else None


def choose(text: str) -> str:
    if packaging("requirements") is None:
        sys.exit("reading a requirement takes pip, setuptools or packaging in the environment")
    requirement = packaging("requirements").Requirement(text)
    name = normalize(requirement.name)
    exact = any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    urls: dict[Any, str] = {}
    for place in places_for(name):
        for link in links_at(place):
            version = version_of(link, name)
            if version is not None and (exact or "data-yanked" not in link):
                urls.setdefault(version, link["href"])
    fitting = list(requirement.specifier.filter(urls))
    if not fitting and REQUEST["offline"]:
        sys.exit("it has not been downloaded before, and --offline is set")
    if not fitting:
        newest = ", ".join(map(str, sorted(urls)[-8:]))
        sys.exit(f"no sdist fits; the newest are {newest}" if urls else "no sdist of it was found")
    return urls[max(fitting)]


def find_file(project: str, file: str) -> str:
    for place in places_for(normalize(project)):
        for link in links_at(place):
            if file_name(link["href"]) == file:
                return str(link["href"])
    sys.exit("the package index has no such file")


def main() -> None:
    if "file" in REQUEST:
        REQUEST["url"] = find_file(REQUEST["project"], REQUEST["file"])
    url = REQUEST.get("url") or choose(REQUEST["requirement"])
    content = read(url)[1]
    algorithm, _, expected = urlsplit(url).fragment.partition("=")
    if algorithm in hashlib.algorithms_guaranteed:
        if hashlib.new(algorithm, content).hexdigest() != expected.lower():
            sys.exit(f"{file_name(url)} does not have the {algorithm} hash that its link states")
    Path(file_name(url)).write_bytes(content)
    json.dump({"file": file_name(url), "remote": not url.startswith("file:")}, sys.stdout)


try:
    main()
except (OSError, ValueError, configparser.Error) as error:
    sys.exit(str(error))
