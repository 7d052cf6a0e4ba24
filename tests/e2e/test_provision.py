"""Toolchains on demand, from a package index and a conda channel that the test serves itself."""

import functools
import hashlib
import http.server
import io
import json
import platform
import shutil
import signal
import subprocess
import tarfile
import threading
import zipfile

import pytest
from tiny_kernel import write_files

pytestmark = pytest.mark.skipif(
    not shutil.which("micromamba") or platform.machine() != "x86_64",
    reason="needs micromamba on x86_64",
)

NVCC = '#!/bin/sh\necho "Cuda compilation tools, release 13.0, V13.0.88"\n'
BUILD_TOML = """\
general = { name = "pure", version = 1, license = "MIT", backends = ["cpu", "cuda"] }
torch-noarch = {}
"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.stall and self.server.stall in self.path:
            self.server.release.wait(60)
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


class Registry:
    def __init__(self, root):
        self.root = root
        handler = functools.partial(Handler, directory=root)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.server.requests, self.server.stall, self.server.release = [], "", threading.Event()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.conda_packages = {}
        write_files(root, {"conda/noarch/repodata.json": "{}"})

    def add_wheel(self, name, version, files=None, requires=""):
        info = f"{name.replace('-', '_')}-{version}"
        path = self.root / "simple" / name / f"{info}-py3-none-any.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}\n"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in (files or {}).items():
                wheel.writestr(member, text)
            wheel.writestr(f"{info}.dist-info/METADATA", metadata)
            wheel.writestr(f"{info}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}.dist-info/RECORD", "")

    def add_torch(self, version, cuda, extra=""):
        facts = f"__version__ = '{version}'\ncuda = '{cuda}'\n"
        files = {"torch/__init__.py": extra, "torch/version.py": facts}
        self.add_wheel("torch", version, files, f"Requires-Dist: nvidia-cuda-runtime=={cuda}.1")
        self.add_wheel("nvidia-cuda-runtime", f"{cuda}.1")

    def add_conda(self, name, version, files):
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
        members = {**files, "info/index.json": json.dumps(index), "info/files": "\n".join(files)}
        path = self.root / "conda/linux-64" / f"{name}-{version}-0.tar.bz2"
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in members.items():
                entry = tarfile.TarInfo(member)
                entry.size, entry.mode = len(text), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
        index["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
        self.conda_packages[path.name] = index
        (path.parent / "repodata.json").write_text(json.dumps({"packages": self.conda_packages}))

    def count(self, part):
        return sum(part in path for path in self.server.requests)


@pytest.fixture
def registry(kiln, tmp_path):
    registry = Registry(tmp_path / "served")
    registry.add_wheel("numpy", "2.0")
    registry.add_torch("2.10.0", "12.8")
    registry.add_torch("2.11.0", "13.0")
    registry.add_conda("cuda-version", "13.0", {"version.txt": "13.0"})
    registry.add_conda("cuda-nvcc-impl", "13.0.88", {"bin/nvcc": NVCC})
    kiln.env.update(UV_DEFAULT_INDEX=f"{registry.url}/simple", UV_CACHE_DIR=str(tmp_path / "uv"))
    kiln.env.update(UV_NO_CONFIG="1", no_proxy="127.0.0.1")
    threading.Thread(target=registry.server.serve_forever, daemon=True).start()
    yield registry
    registry.server.release.set()
    registry.server.shutdown()
    registry.server.server_close()


@pytest.fixture
def project(tmp_path, registry):
    settings = f'conda-channel = "{registry.url}/conda"\noutput = "out"\n'
    files = {"build.toml": BUILD_TOML, "torchkiln.toml": settings, "torch-ext/pure/__init__.py": ""}
    return write_files(tmp_path / "kernel", files)


def installed(kiln, label):
    return [path for path in kiln.store.glob(f"toolchain-1/{label}-*") if path.is_dir()]


def test_a_matrix_is_installed_pinned_and_then_built_offline(kiln, registry, project):
    options = [project, "--torch", "2.10,2.11,2.99", "--cuda", "13.0"]
    assert {cell["status"] for cell in kiln.json("plan", *options)["variants"]} == {"to-install"}
    assert registry.server.requests == []

    cells = {cell["label"]: cell for cell in kiln.json("build", *options)["variants"]}
    assert cells["torch211-cu130"]["outputs"] == [str(project / "out/torch-cuda")]
    assert cells["torch211-cu130"]["python"].startswith(str(kiln.store))
    assert "built for CUDA 12.8" in cells["torch210-cu130"]["reason"]
    assert "has no torch==2.99" in cells["torch299-cu130"]["reason"]
    wheel = registry.root / "simple/torch/torch-2.11.0-py3-none-any.whl"
    lock = (project / "torchkiln.lock").read_text()
    assert hashlib.sha256(wheel.read_bytes()).hexdigest() in lock

    registry.add_torch("2.11.1", "13.0")
    registry.server.requests.clear()
    kiln("build", project, "--torch", "2.11", "--offline", "--locked")
    assert registry.server.requests == []
    assert "does not pin" in kiln("build", project, "--torch", "2.12", "--locked", status=2).stderr
    assert (project / "torchkiln.lock").read_text() == lock

    (prefix,) = installed(kiln, "torch211")
    shutil.rmtree(*prefix.glob("lib/*/site-packages/numpy-2.0.dist-info"))
    assert "no longer has numpy" in kiln("build", project, "--torch", "2.11", status=2).stderr


def test_a_tampered_wheel_is_refused_and_leaves_nothing(kiln, registry, project, tmp_path):
    options = [project, "--torch", "2.11", "--backend", "cpu"]
    kiln("build", *options)
    shutil.rmtree(*installed(kiln, "torch211"))
    shutil.rmtree(tmp_path / "uv")
    registry.add_torch("2.11.0", "13.0", extra="changed = True")
    assert "mismatch" in kiln("build", *options, status=1).stderr
    assert installed(kiln, "torch211") == []


def test_a_tampered_conda_package_is_refused_and_leaves_nothing(kiln, registry, project):
    (registry.root / "conda/linux-64/cuda-nvcc-impl-13.0.88-0.tar.bz2").write_bytes(b"changed")
    assert "but the lock file pins" in kiln("build", project, "--cuda", "13.0", status=1).stderr
    assert installed(kiln, "cuda130") == []
    downloads = (kiln.store / "toolchain-1/downloads").rglob("*")
    assert all(path.read_bytes() != b"changed" for path in downloads if path.is_file())


def test_an_interrupted_install_resumes(kiln, registry, project):
    registry.server.stall = "cuda-nvcc-impl-13"
    with subprocess.Popen([kiln.program, "build", project, "--cuda", "13.0"], env=kiln.env) as run:
        fetched = "toolchain-1/downloads/*/cuda-version-*"
        while not (registry.count("cuda-nvcc-impl-13") and list(kiln.store.glob(fetched))):
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.05)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    registry.server.stall = ""
    kiln("build", project, "--cuda", "13.0")
    assert registry.count("cuda-version-13") == 1
    assert (installed(kiln, "cuda130")[0] / "bin/nvcc").read_text() == NVCC
