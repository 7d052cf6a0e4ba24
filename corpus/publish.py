"""Publishing with real Torches: a matrix of labelled wheels in one index, and sharded builds.

Part of `make corpus`. It installs two versions of Torch for each of two Pythons.
"""

from __future__ import annotations

import argparse
import functools
import http.server
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
UV = Path(sys.executable).with_name("uv")
TORCHES, PYTHONS = ("2.11", "2.12"), ("3.11", "3.12")
SHARDED = {"the example": str(ROOT / "examples" / "rmsnorm"), "torchlpc": "torchlpc==0.7.2"}
HEAVY = ("preprocess", "compile", "cicc", "ptxas", "cudafe")

# A module that tells what it was compiled against, and calls into Torch and the CUDA runtime.
# manylinux_2_28's C++ library lacks std::filesystem.
PROJECT = {
    "setup.py": """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="torchkiln-farm", version="1.0", py_modules=[], cmdclass={"build_ext": BuildExtension},
      ext_modules=[CUDAExtension("farm", ["farm.cpp", "kernel.cu"])])
""",
    "kernel.cu": "__global__ void fill(float* out) { out[threadIdx.x] = 1; }\n",
    "farm.cpp": """
#include <Python.h>
#include <c10/core/Device.h>
#include <torch/version.h>
#include <filesystem>
static PyObject* describe(PyObject*, PyObject*) {
  const auto device = std::filesystem::path(c10::Device("cpu").str()).lexically_normal();
  return PyUnicode_FromFormat("%d.%d %d.%d %s", TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR,
                              PY_MAJOR_VERSION, PY_MINOR_VERSION, device.c_str());
}
static PyMethodDef methods[] = {{"describe", describe, METH_NOARGS, ""}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "farm", "", -1, methods};
PyMODINIT_FUNC PyInit_farm() { return PyModule_Create(&module); }
""",
}


def call(*command: str | Path, **variables: str) -> str:
    env = {**os.environ, "no_proxy": "127.0.0.1", **variables}
    return subprocess.check_output(command, env=env, text=True)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass


def check_installs(python: str, version: str, torch: str, index: str, venv: Path) -> None:
    call(UV, "venv", "-q", "--clear", "--python", python, venv)
    into = ["--python", str(venv / "bin" / "python")]
    call(UV, "pip", "install", "-q", "--system-certs", *into, f"torch=={torch}.*", "numpy")
    for name, pip in (("pip", [sys.executable, "-m", "pip", *into]), ("uv", [str(UV), "pip"])):
        # With no other index, an installer cannot change Torch to suit a wheel.
        install = ["install", "-q", "--no-cache", "--index-url", index, "torchkiln-farm"]
        call(*pip, *install, VIRTUAL_ENV=str(venv))
        said = call(venv / "bin" / "python", "-c", "import torch, farm; print(farm.describe())")
        if said.split() != [torch, version, "cpu"]:
            raise SystemExit(f"for Torch {torch} and Python {version}, {name} installed {said}")
        call(UV, "pip", "uninstall", "-q", *into, "torchkiln-farm")
    print(
        f"ok      pip and uv installed the wheel for Torch {torch} and Python {version}", flush=True
    )


def check_index(program: Path, folder: Path) -> None:
    project, wheels, store = folder / "project", folder / "wheels", folder / "store"
    project.mkdir(parents=True, exist_ok=True)
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    matrix = ["--torch", ",".join(TORCHES), "--python", ",".join(PYTHONS), "--arch", "9.0"]
    build = ["build", str(project), *matrix, "--portable", "--label", "-o", str(wheels), "--json"]
    variants = json.loads(call(program, *build, TORCHKILN_CACHE=str(store)))["variants"]
    if json.loads(call(program, "index", wheels, "--json"))["wheels"] != 4:
        raise SystemExit(f"the index does not have four wheels: {variants}")
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            if any(bytes(folder) in archive.read(name) for name in archive.namelist()):
                raise SystemExit(f"{wheel.name} holds a path of this machine")
    handler = functools.partial(QuietHandler, directory=str(wheels))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        index = f"http://127.0.0.1:{server.server_port}/simple/"
        for version, torch in itertools.product(PYTHONS, TORCHES):
            python = next(store.glob(f"toolchain-1/python*/bin/python{version}"))
            check_installs(str(python), version, torch, index, folder / "venv")
        server.shutdown()


def run_job(program: Path, job: Path, cache: Path, *options: str) -> int:
    """With an empty store. Returns the number of heavy steps that it ran."""
    trace = job / "trace.json"
    build = ["build", *options, "--arch", "9.0", "--python", sys.executable, "-q"]
    build += ["-o", str(job / "out"), "--trace", str(trace), "--remote-cache", cache.as_uri()]
    call(program, *build, TORCHKILN_CACHE=str(job / "store"))
    events = json.loads(trace.read_text())["traceEvents"]
    return sum(event["ph"] == "X" and event["name"].startswith(HEAVY) for event in events)


def contents(folder: Path) -> dict[Path, bytes]:
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def check_shards_of(name: str, program: Path, folder: Path) -> None:
    source, cache = SHARDED[name], folder / "cache"
    needed = run_job(program, folder / "whole", folder / "unshared", source)

    def run_shard(k: int) -> int:
        return run_job(program, folder / f"shard-{k}", cache, source, "--shard", f"{k}/3")

    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(run_shard, (1, 2, 3)))
    last = run_job(program, folder / "last", cache, source)
    figures = f"{name}: {needed} heavy steps; {shares} in the shards, and {last} in the last job"
    if not sum(shares) + last < 1.1 * needed or last > 0.1 * needed:
        raise SystemExit(f"the work was not shared for {figures}")
    built = contents(folder / "last" / "out")
    if not built or built != contents(folder / "whole" / "out"):
        raise SystemExit(f"the shards of {name} gave other bytes")
    print(f"ok      the same bytes for {figures}", flush=True)


def check_shards(program: Path, folder: Path) -> None:
    for name in SHARDED:
        check_shards_of(name, program, folder / name)


def main() -> None:
    checks = {"index": check_index, "shards": check_shards}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--checks", nargs="+", choices=checks, default=checks)
    parser.add_argument("--folder", type=Path, help="keep the stores and the outputs here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="publish-") as scratch:
        for name in arguments.checks:
            checks[name](arguments.program.resolve(), (arguments.folder or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
