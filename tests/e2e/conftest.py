"""Fixtures for the end-to-end tests, which run the real program in scratch folders."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_programs import cuda, new_program, stand_in  # noqa: F401
from package_place import place  # noqa: F401
from small_torch import SmallTorch
from tiny_kernel import write_kernel

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TORCHKILN_PROGRAM", ROOT / "build" / "torchkiln"))
# Settings of the person running the tests that would change what a build does.
SETTINGS = (
    "TORCH_CUDA_ARCH_LIST",
    "MAX_JOBS",
    "MAKEFLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "CXX",
    "CC",
)

# A shell starts a background job with these ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


class Kiln:
    """Runs torchkiln with a store of its own, against the Python that runs the tests."""

    def __init__(self, store):
        self.program = PROGRAM
        self.store = store
        self.env = {name: value for name, value in os.environ.items() if name not in SETTINGS}
        self.env["TORCHKILN_CACHE"] = str(store)
        self.env["XDG_DATA_HOME"] = f"{store}-data"
        self.env["VIRTUAL_ENV"] = sys.prefix
        self.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def __call__(self, *args, status=0, env=None, cwd=None):
        result = subprocess.run(
            [self.program, *map(str, args)],
            env={**self.env, **(env or {})},
            cwd=cwd,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, command, *args, **options):
        return json.loads(self(command, "--json", *args, **options).stdout)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a test that skips has failed, unless all that it lacks is a GPU."""
    report = yield
    must_run = "TORCHKILN_TEST_NO_SKIPS" in os.environ and not item.get_closest_marker("gpu")
    if report.skipped and must_run:
        report.outcome = "failed"
        report.longrepr = f"it skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def nvcc_on_path(tmp_path_factory):
    """Tests compare with plain nvcc. Without a toolkit on PATH, that is the one torchkiln finds."""
    if shutil.which("nvcc"):
        return
    project = write_kernel(tmp_path_factory.mktemp("kernel"))
    plan = Kiln(tmp_path_factory.mktemp("toolkit")).json("plan", project, "--arch", "9.0")
    programs = (Path(command["argv"][0]) for command in plan["commands"])
    nvcc = next(program for program in programs if program.name == "nvcc")
    os.environ["PATH"] += os.pathsep + str(nvcc.parent)


@pytest.fixture
def kiln(tmp_path_factory):
    """The program with an empty store."""
    return Kiln(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def warm_kiln(tmp_path_factory):
    """The program with a store that all tests share, which saves probing Torch again."""
    return Kiln(tmp_path_factory.mktemp("shared-store"))


@pytest.fixture(scope="session")
def small_torch(tmp_path_factory):
    """An environment with a tiny stand-in for Torch. Tests that change it take a copy."""
    return SmallTorch(tmp_path_factory.mktemp("small-torch")).create()
