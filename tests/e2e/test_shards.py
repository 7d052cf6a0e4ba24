"""--shard and --time-limit: jobs with empty stores that share one cache."""

import functools
import http.server
import json
import shutil
import subprocess
import threading
import time
from collections import Counter

import pytest
from conftest import Kiln
from python_projects import c_project
from tiny_kernel import BUILD_TOML, contents, write_kernel

PARTS = {f"part{n}.c": f"int part{n}(void) {{ return {n}; }}\n" for n in range(12)}
# As setup scripts do, it tries out the compiler first. A placeholder would pass for a yes.
PROBE = """
    import os, subprocess, tempfile
    for n in range(6):
        probe = os.path.join(tempfile.mkdtemp(), f"probe{n}.c")
        open(probe, "w").write("#error not supported\\n")
        command = [os.environ["CC"], "-c", probe, "-o", probe + ".o"]
        assert subprocess.run(command, capture_output=True).returncode != 0
"""


class Jobs:
    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def __call__(self, project, *options, shared=True, status=0):
        """Returns the job's output folder, its messages, and the compiles that it ran."""
        self.count += 1
        job = self.folder / f"job-{self.count}"
        options += ("-o", job / "out", "--trace", job / "trace.json")
        options += ("--remote-cache", (self.folder / "cache").as_uri()) if shared else ()
        said = Kiln(job / "store")("build", project, *options, status=status).stderr
        events = json.loads((job / "trace.json").read_text())["traceEvents"]
        names = (event["name"] for event in events if event["ph"] == "X")
        return job / "out", said, Counter(n for n in names if n.startswith(("compile", "cicc")))


def package(folder, before="", changes=None):
    project = c_project(folder, before, files={**PARTS, **(changes or {})})
    setup = (project / "setup.py").read_text()
    (project / "setup.py").write_text(setup.replace('"answer.c"]', f'"answer.c", *{list(PARTS)}]'))
    return project


def kernel(folder):
    sources = {f"csrc/k{n}.cu": f"__global__ void k{n}() {{}}\n" for n in range(2)}
    listed = json.dumps(["csrc/answer.cu", *sources])
    toml = BUILD_TOML.removesuffix('["csrc/answer.cu"]\n') + listed
    return write_kernel(folder, {**sources, "build.toml": toml})


@pytest.mark.parametrize("kind", ["kernel", "package"])
def test_three_shards_and_a_last_job_give_the_bytes_of_one_build(tmp_path, kind):
    project = kernel(tmp_path / "p") if kind == "kernel" else package(tmp_path / "p", PROBE)
    options = ["--arch", "9.0"] if kind == "kernel" else ["--backend", "cpu"]
    job = Jobs(tmp_path)

    def of_sources(compiles):
        return Counter({name: n for name, n in compiles.items() if "probe" not in name})

    whole, _, all_compiles = job(project, *options, shared=False)
    shares = []
    for k in (1, 2, 3):
        # Out of sight of the others' results, as if they ran at the same time.
        job.folder = tmp_path / f"shard-{k}"
        output, _, compiles = job(project, *options, "--shard", f"{k}/3")
        assert not output.exists()
        shares.append(of_sources(compiles))
        shutil.copytree(job.folder / "cache", tmp_path / "cache", dirs_exist_ok=True)
    assert sum(shares, Counter()) == of_sources(all_compiles) != Counter()
    assert all(shares) if kind == "kernel" else sum(map(bool, shares)) > 1
    job.folder = tmp_path
    output, _, compiles = job(project, *options)
    assert not of_sources(compiles)
    assert contents(output) == contents(whole)


def test_only_the_shard_of_a_broken_source_fails(warm_kiln, tmp_path):
    project = package(tmp_path / "p", changes={"part11.c": "#error broken\n"})
    (project / "setup.py").write_text((project / "setup.py").read_text() + "raise SystemExit(3)\n")
    command = [warm_kiln.program, "build", project, "--backend=cpu", "--shard"]
    results = [
        subprocess.run([*command, k], env=warm_kiln.env, cwd=tmp_path, capture_output=True)
        for k in ("1/2", "2/2")
    ]
    passed, failed = sorted(results, key=lambda result: result.returncode)
    assert passed.returncode == 0 and b"the last job" in passed.stderr
    assert failed.returncode == 1 and b"#error broken" in failed.stderr


@pytest.mark.parametrize(
    "options",
    [["--shard=0/3"], ["--shard=4/3"], ["--shard=2"], ["--shard=1/2", "--install"]]
    + [["--time-limit=soon"], ["--time-limit=0"], ["--time-limit=5d3"]],
)
def test_a_bad_share_or_limit_is_refused(warm_kiln, tmp_path, options):
    said = warm_kiln("build", c_project(tmp_path), *options, cwd=tmp_path, status=2).stderr
    assert options[0].split("=")[0] in said


def test_the_time_limit_stops_with_the_work_in_the_remote_cache(kiln, tmp_path):
    """The cache takes each upload only once the limit has passed."""

    class Slow(http.server.SimpleHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(max(0, deadline - time.monotonic()))
            file = tmp_path / self.path[1:]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(body)
            self.send_response(201)
            self.send_header("Content-Length", "0")
            self.end_headers()

    (tmp_path / "a.c").write_text("int a(void) { return 1; }\n")
    handler = functools.partial(Slow, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        remote = ["--remote-cache", f"http://127.0.0.1:{server.server_port}/cache"]
        where = {"cwd": tmp_path, "env": {"no_proxy": "127.0.0.1"}}
        kiln("run", "--", "true")
        deadline = time.monotonic() + 4
        script = ["--", "sh", "-c", "gcc -c a.c && exec sleep 600"]
        said = kiln("run", *remote, "--time-limit=3s", *script, status=124, **where).stderr
        assert "time limit" in said and "warning" not in said
        again = Kiln(tmp_path / "store").json("run", *remote, "--", "gcc", "-c", "a.c", **where)
        server.shutdown()
    assert again["steps"]["run"] == 0 and again["steps"]["cached"] > 0
