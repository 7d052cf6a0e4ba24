"""`build NAME` with pip's and uv's settings, against a local index that is also the proxy."""

import base64
import contextlib
import http.server
import io
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

LOGIN = "Basic " + base64.b64encode(b"me:word").decode()
# The build stops at once, having shown which sdist it got.
GOT = "no pyproject.toml or setup.py"


def sdist():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("own-1.0/README"))
    return buffer.getvalue()


def wheel():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        metadata = "Name: own\nProject-URL: Source, https://example.org/team/own\n"
        archive.writestr("own-2.0.dist-info/METADATA", metadata)
    return buffer.getvalue()


PAGES = {
    "plain": '<a href="own-1.0.tar.gz">x</a>',
    "newer": '<a href="own-1.0.tar.gz">x</a><a href="own-2.0-cp27-cp27m-win32.whl">x</a>',
    "python": '<a href="own-1.0.tar.gz" data-requires-python="&gt;=3.99">x</a>',
    "hashed": '<a href="own-1.0.tar.gz#a=b&amp;md5=00">x</a>',
}


class Index(http.server.BaseHTTPRequestHandler):
    """The first part of a path says how it behaves."""

    def do_GET(self):
        asked = self.server.asked
        asked.append(self.path)
        kind = self.path.split("/")[1] if self.command == "GET" else "down"
        status = {"down": 500, "empty": 404}.get(kind, 200)
        if kind == "login" and self.headers["Authorization"] != LOGIN:
            status = 401
        if kind == "flaky" and len(asked) == 1:
            status = 503
        page = PAGES.get(kind, PAGES["plain"]).encode()
        body = {".gz": sdist(), ".whl": wheel()}.get(Path(self.path).suffix, page)
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)

    do_CONNECT = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def fetch(kiln, tmp_path):
    """Takes variables and files under HOME, in which {} stands for the server."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        at = f"http://127.0.0.1:{server.server_port}"
        ours = ("PIP_", "UV_", "XDG_", "NETRC")
        kiln.env = {
            name: value
            for name, value in kiln.env.items()
            if not name.startswith(ours) and not name.lower().endswith("_proxy")
        }
        kiln.env |= {"HOME": str(tmp_path), "https_proxy": at, "no_proxy": "127.0.0.1"}
        kiln.env["PIP_RETRIES"] = "1"

        def run(settings, *options):
            for name, text in settings.items():
                if name.isupper():
                    kiln.env[name] = text.replace("{}", at)
                else:
                    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                    (tmp_path / name).write_text(text.replace("{}", at))
            said = kiln("build", "own", "--backend=cpu", *options, cwd=tmp_path, status=2).stderr
            assert all(path.startswith("/") for path in server.asked), "the public index was asked"
            return said

        run.at, run.env = at, kiln.env
        yield run
        server.shutdown()


@pytest.mark.parametrize(
    "settings",
    [
        {".config/pip/pip.conf": "[install]\nindex_url = {}/flaky\nonly-binary = :all:\n"},
        {"PIP_INDEX_URL": "{}/login", ".netrc": "machine 127.0.0.1 login me password word\n"},
        {"PIP_INDEX_URL": "{}/down", "PIP_EXTRA_INDEX_URL": "{}/plain"},
        {"UV_INDEX": "{}/empty {}/plain"},
        {"UV_DEFAULT_INDEX": "{}/plain", "PIP_EXTRA_INDEX_URL": "{}/empty"},
        {
            "uv.toml": '[[index]]\nname = "our-own"\nurl = "{}/login"\n',
            "UV_INDEX_OUR_OWN_USERNAME": "me",
            "UV_INDEX_OUR_OWN_PASSWORD": "word",
        },
    ],
    ids=["pip.conf", "netrc", "one down", "uv first", "uv default", "uv login"],
)
def test_a_private_name_comes_from_the_private_index(fetch, settings):
    assert GOT in fetch(settings)


def test_a_login_that_uv_keeps(fetch):
    settings = {"UV_INDEX": "{}/login"}
    assert "wants a login (401)" in fetch(settings)
    uv = Path(sys.executable).with_name("uv")
    login = [uv, "auth", "login", f"{fetch.at}/login", "--username=me", "--password=word"]
    subprocess.run(login, env=fetch.env, check=True, capture_output=True)
    assert GOT in fetch(settings)


def test_an_environment_without_pip_or_uv(fetch, small_torch):
    settings = {"UV_INDEX": "name={}/plain", "PATH": os.defpath}
    assert GOT in fetch(settings, "--python", small_torch.python)


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ("newer", "2.0 has no sdist; to build that, give its repository: git+https://example.org/"),
        ("python", "1.0 needs Python >=3.99"),
        ("hashed", "md5 hash"),
    ],
)
def test_what_stands_in_the_way_is_named(fetch, index, words):
    said = fetch({"PIP_INDEX_URL": "{}/" + index})
    assert words in said
    assert (GOT in said) == (index == "newer")
