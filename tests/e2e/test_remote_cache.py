"""--remote-cache, against a folder, nginx, SeaweedFS and a server that misbehaves."""

import contextlib
import http.server
import re
import subprocess
import threading
import time

import pytest
import servers
from conftest import ROOT, Kiln
from small_library import SmallLibrary

SECRET = "made-up-secret"


@pytest.fixture
def library(tmp_path):
    return SmallLibrary(tmp_path / "library")


@pytest.fixture
def machine(tmp_path_factory):
    """Makes a torchkiln with an empty store, as on a new CI runner."""
    return lambda: Kiln(tmp_path_factory.mktemp("store"))


@pytest.fixture(params=["folder", "nginx", "s3"])
def remote(request, tmp_path_factory):
    """The variables that name an empty remote cache."""
    folder = tmp_path_factory.mktemp("remote")
    if request.param == "folder":
        yield {"TORCHKILN_REMOTE_CACHE": (folder / "a b").as_uri()}
    elif request.param == "nginx":
        with servers.nginx(folder, SECRET) as address:
            yield {"TORCHKILN_REMOTE_CACHE": address}
    else:
        with servers.seaweedfs(folder, SECRET) as env:
            yield {**env, "TORCHKILN_REMOTE_CACHE": "s3://team/a b+c"}


def test_a_new_machine_runs_no_step_and_secrets_stay_secret(machine, library, remote, tmp_path):
    library.build(machine(), "--remote-read-only", env=remote)
    first = machine()
    cold = library.build(first, "-v", env=remote)
    assert cold["cached"] == 0, "the read-only build wrote nothing"
    assert "warning" not in library.said, library.said
    assert SECRET not in library.said

    elsewhere = SmallLibrary(tmp_path / "elsewhere")
    warm = elsewhere.build(machine(), "--remote-read-only", env=remote)
    assert warm == {"run": 0, "cached": cold["run"], "fallback": 0}
    assert elsewhere.bytes == library.bytes
    assert SECRET not in first("run", "--", "env", env=remote).stdout

    wrong = {name: value.replace(SECRET, SECRET + "2") for name, value in remote.items()}
    if wrong != remote:
        assert elsewhere.build(machine(), env=wrong) == cold
        assert elsewhere.said.count("check the credentials") == 1
        assert SECRET not in elsewhere.said


def test_four_builds_at_once_fill_one_folder(machine, tmp_path):
    shared = ["--remote-cache", tmp_path / "shared"]
    libraries = [SmallLibrary(tmp_path / str(number)) for number in range(4)]
    for library, process in [(each, each.start(machine(), *shared)) for each in libraries]:
        library.finish(process)
        assert "warning" not in library.said
    assert libraries[0].build(machine(), *shared)["run"] == 0
    assert len({library.bytes for library in libraries}) == 1
    assert not Kiln(tmp_path / "shared")("cache", "verify").stdout.startswith("0 entries")


@contextlib.contextmanager
def faulty_server(folder, fault):
    """Serves a warm cache's files, badly."""
    closing = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = folder / self.path.lstrip("/")
            body = file.read_bytes() if file.exists() else b"not here"
            if fault == "stalls":
                closing.wait()
                return
            if fault == "alters blobs" and "blob" in self.path:
                body = body[:-4] + b"oops"
            if fault == "swaps entries":
                body = max(
                    other for other in file.parents[1].glob("*/*") if other != file
                ).read_bytes()
            self.send_response(500 if fault == "answers 500" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if fault == "cuts replies":
                body = body[: len(body) // 2]
            with contextlib.suppress(OSError):
                while fault == "trickles" and body and not closing.wait(1):
                    self.wfile.write(body[:1])
                    body = body[1:]
                self.wfile.write(body)

        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(500)

        do_HEAD = do_PUT

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            closing.set()
            server.shutdown()


def test_a_bad_server_costs_one_warning_and_a_bounded_delay(machine, library, tmp_path):
    library.build(machine(), "--remote-cache", tmp_path / "warm")
    faults = ["stalls", "trickles", "cuts replies", "answers 500", "alters blobs", "swaps entries"]
    with contextlib.ExitStack() as stack:
        addresses = [stack.enter_context(faulty_server(tmp_path / "warm", f)) for f in faults]
        started = time.monotonic()
        builds = [SmallLibrary(tmp_path / fault) for fault in faults]
        processes = [
            build.start(machine(), "--remote-cache", address)
            for build, address in zip(builds, addresses, strict=True)
        ]
        for build, process in zip(builds, processes, strict=True):
            assert build.finish(process)["run"] > 0
            assert build.said.count("warning:") == 1, build.said
            assert build.bytes == library.bytes
        assert time.monotonic() - started < 60


def test_a_bad_address_is_refused_before_any_work(kiln):
    said = kiln(
        "run", "--remote-cache", f"ftp://me:{SECRET}@127.0.0.1", "--", "true", status=2
    ).stderr
    assert "s3://BUCKET" in said
    assert SECRET not in said


def test_the_documented_workflow_passes_actionlint(tmp_path):
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/cache.md").read_text(), re.DOTALL)
    (tmp_path / "build.yml").write_text(workflow)
    subprocess.run([servers.program("actionlint"), "build.yml"], cwd=tmp_path, check=True)
