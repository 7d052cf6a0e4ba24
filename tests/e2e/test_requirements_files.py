"""Requirements files as people write them."""

import base64
import functools
import hashlib
import http.server
import json
import subprocess
import threading
import zipfile

import pytest
from python_projects import pure_wheel, write

WHEEL = "-1.0-py3-none-any.whl"


class Private(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hidden").decode():
            return super().do_GET()
        self.send_error(401)

    def log_message(self, *args):
        pass


@pytest.fixture
def private(place):
    """The address of the folder `served`, whose password is in a variable."""
    handler = functools.partial(Private, directory=place.folder / "served")
    place.env.update(MY_TOKEN="hidden", no_proxy="127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://me:${{MY_TOKEN}}@127.0.0.1:{server.server_port}"
        server.shutdown()


def build(place, text, *options, status=0):
    (place.folder / "r.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return place("build", "-r", "r.txt", *options, status=status)


def test_wheels_and_archives_by_path_and_by_url_with_a_login(place, private):
    served = place.folder / "served"
    pure_wheel(place.folder / "my wheels", "near", "VALUE = 1")
    pure_wheel(served, "far", "VALUE = 2")
    pure_wheel(served / "more", "linked", "VALUE = 3")
    place.sdist("branch", "os.environ.get('PIP_FIND_LINKS', 4)", native=True)
    (place.links / "branch-1.0.tar.gz").rename(served / "main")  # As a forge serves a branch.
    lines = [f"./my wheels/near{WHEEL}", f"far @ {private}/far{WHEEL}?download=1  # a comment"]
    lines += [f"-f {private}/more/", "linked", f"branch @ {private}/main"]
    expected = {"near": "ready", "far": "ready", "linked": "ready", "branch": "built"}
    assert build(place, "\n".join(lines), "--install") == expected
    assert [place.value(name) for name in expected] == ["1", "2", "3", "4"]
    kept = [path.read_text() for path in place.torch.site.glob("*.dist-info/*.json")]
    assert "hidden" not in "".join([*kept, place.said]) and kept

    (place.folder / "netrc").write_text("machine 127.0.0.1 login me password hidden\n")
    place.env["NETRC"] = str(place.folder / "netrc")
    place.set_torch("2.12.0", "renamed")
    assert place("rebuild") == {"branch": "built"}


def test_messages_name_the_file_and_hide_its_logins(place, private):
    write(place.folder, {"inner.txt": f"--index-url {private}/ --no-such-option\n"})
    for text, options, cause in (
        ("-r inner.txt", [], "inner.txt: "),
        (f"a b @ {private}/a.zip", [], "r.txt:1: "),
        (f"-r {private}/absent.txt", [], "404"),
        (f"-r {private}/absent.txt", ["--offline"], "--offline is set"),
        (b"# Andr\xe9\nplain", [], "r.txt: "),
    ):
        build(place, text, *options, status=2)
        assert cause in place.said and "hidden" not in place.said


def test_constraints_may_name_a_place_and_come_from_pips_settings(place):
    pure_wheel(place.links, "top", "", requires=["ours", "plain; extra == 'more'"])
    pure_wheel(place.links, "ours", "", version="9.0")
    for version in ("1.0", "2.0"):
        pure_wheel(place.links, "plain", "", version=version)
    ours = place.project("ours").as_uri()
    write(place.folder, {"places.txt": f"ours @ {ours}\nunused @ {ours}-no", "pins.txt": "plain<2"})
    place.env["PIP_CONSTRAINT"] = "pins.txt"
    text = "-c places.txt\r\nTop[more] >= 1.0\r\n".encode("utf-16")  # As PowerShell saves it.
    assert build(place, text) == {"top": "ready", "ours": "built", "plain": "ready"}
    assert {package["version"] for package in place.report["packages"]} == {"1.0"}


def test_one_name_from_two_places_fails(place):
    one, two = (place.project("twin", version=version).as_uri() for version in ("1.0", "2.0"))
    assert build(place, f"twin @ {one}\n{one}#egg=twin") == {"twin": "built"}
    assert build(place, f"twin @ {one}\ntwin @ {two}", status=1) == {"twin": "failed"}
    assert "from both" in place.said


def test_prefer_binary_takes_an_older_wheel(place):
    pure_wheel(place.links, "plain", "")
    place.sdist("plain", version="2.0")
    assert build(place, "--prefer-binary\nplain") == {"plain": "ready"}


def test_once_hashes_are_required_no_file_goes_without(place):
    for name in ("plain", "direct"):
        pure_wheel(place.links, name, "")
    assert build(place, "--require-hashes\nplain==1.0", status=1) == {"plain": "failed"}
    digest = hashlib.sha256((place.links / f"plain{WHEEL}").read_bytes()).hexdigest()
    text = f"plain==1.0 --hash=sha256:{digest}\n./links/direct{WHEEL}"
    assert build(place, text, status=1) == {"plain": "ready", "direct": "failed"}


@pytest.mark.parametrize("words", ["-r <(echo -r r.txt)", "-r - <r.txt", "-r /dev/stdin <r.txt"])
def test_a_pipe_is_read_once(place, words):
    place.sdist("plain")
    write(place.folder, {"r.txt": "plain"})
    command = ["bash", "-c", f'"$0" build --json --python .venv {words}', place.kiln.program]
    printed = subprocess.check_output(command, env=place.kiln.env | place.env, cwd=place.folder)
    (wheel,) = json.loads(printed)["outputs"]
    assert "plain.py" in zipfile.ZipFile(wheel).namelist()


def test_a_toml_file_that_lists_nothing_is_refused(place):
    files = {"pyproject.toml": '[tool.poetry.dependencies]\nplain = "1"', "pixi.toml": ""}
    write(place.folder, files)
    for name in files:
        place("build", "-r", name, status=2)
        assert name in place.said
