"""Builds that fail under pip on a user's machine, although it has all that they need."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from native_files import shared_library
from python_projects import pure_wheel, write


@pytest.fixture
def run(warm_kiln, tmp_path):
    def call(*command, files=None, options=("--arch=9.0",), **more):
        write(tmp_path, files or {})
        return warm_kiln("run", *options, "--", *command, cwd=tmp_path, **more).stderr

    return call


def test_headers_and_libraries_come_from_the_wheels(run, small_torch, tmp_path):
    environment = small_torch.copy(tmp_path / "env")
    wheel = write(environment.site / "nvidia/cuown", {"include/cuown.h": "int own(void);\n"})
    shared_library(wheel / "lib/libcuown.so.9", "int own(void) { return 1; }")
    source = "#include <cuown.h>\nint f() { return own(); }\n"
    options = ["--arch=9.0", "--python", environment.root]
    said = run("gcc", "-c", "a.c", files={"a.c": "#include <absent.h>\n"}, status=1)
    assert "adding" not in said
    said = run("g++", "-c", "-fPIC", "a.cc", files={"a.cc": source}, options=options)
    assert "nvidia/cuown/include" in said
    link = ["g++", "-shared", "a.o", "-lcuown", "-o", "a.so"]
    assert "libcuown.so.9 for -lcuown" in run(*link, options=options)


def test_cccl_and_stubs_come_from_the_toolkit(run, tmp_path):
    nvcc = '#!/bin/sh\ncase $1 in --list*) echo sm_90;; *) echo ", V13.0.1";; esac\n'
    toolkit = write(tmp_path / "cuda", {"bin/nvcc": nvcc, "include/cccl/own/pair": "int a;\n"})
    (toolkit / "bin/nvcc").chmod(0o755)
    shared_library(toolkit / "lib64/stubs/libowndriver.so", "int start(void) { return 0; }")
    command = "g++ -c -fPIC a.cc && g++ -shared a.o -lowndriver -o a.so"
    files = {"a.cc": "#include <own/pair>\n"}
    said = run("sh", "-c", command, files=files, env={"CUDA_HOME": str(toolkit)})
    assert "include/cccl" in said and "stubs/libowndriver.so for -lowndriver" in said


@pytest.mark.parametrize("command", ["g++ -std=gnu++14 -c a.cc", "nvcc -std c++14 -c a.cc"])
def test_a_standard_that_is_too_old_is_raised(run, command):
    source = """
        #if __cplusplus < 202002L
        #error C++20 or later compatible compiler is required to use ATen.
        #endif
    """
    assert "in place of the build's -std=c++14" in run(*command.split(), files={"a.cc": source})


def test_condas_old_linker_is_stepped_around(run, tmp_path):
    complaint = '#!/bin/sh\necho "$0: libm.so.6: unknown type [0x13] section" >&2; exit 1\n'
    write(tmp_path, {"compiler_compat/ld": complaint, "a.c": "int a;\n"})
    (tmp_path / "compiler_compat/ld").chmod(0o755)
    command = f"gcc -c a.c && gcc -B {tmp_path}/compiler_compat -shared a.o -o a.so"
    assert "compiler's own linker" in run("sh", "-c", command)


def test_cudas_math_header_is_mended_for_a_new_glibc(run, tmp_path):
    files = {
        "libc/bits/mathcalls.h": """
            #include_next <bits/mathcalls.h>
            extern double rsqrt(double) noexcept(true);
            extern float rsqrtf(float) noexcept(true);
        """,
        "k.cu": "__global__ void k(float* x) { *x = rsqrtf(*x); }\n",
    }
    env = {"CPLUS_INCLUDE_PATH": str(tmp_path / "libc")}
    said = run("nvcc", "-c", "k.cu", files=files, env=env)
    toolkit = subprocess.run(["nvcc", "-c", "k.cu"], cwd=tmp_path, env={**os.environ, **env})
    assert ("mended copy" in said) == (toolkit.returncode != 0)


def test_a_source_that_fails_for_an_older_gpu_keeps_its_own(run):
    source = "#if __CUDA_ARCH__ && __CUDA_ARCH__ < 890\n#error\n#endif\n__global__ void k() {}\n"
    command = ["nvcc", "-arch=sm_89", "-c", "k.cu"]
    said = run(*command, files={"k.cu": source}, options=["--arch=8.0"])
    assert "trying the build's own 8.9" in said
    assert "note" not in run(*command, options=["--arch=8.0", "--retarget=off"])


def test_scripts_are_told_of_the_chosen_gpus(warm_kiln, small_torch, tmp_path):
    environment = small_torch.copy(tmp_path / "env")
    cuda = """
        def is_available(): return False
        def get_device_capability(device=None): raise RuntimeError
        def own_view(): return is_available()
    """
    write(environment.site, {"torch/cuda.py": cuda})
    ask = "import torch.cuda as c; print(c.is_available(), c.own_view(), flush=True)\n"
    backend = ask + (
        "import os, sys; print(c.get_device_capability('cuda:1'), flush=True)\n"
        "os.system('nvidia-smi --query-gpu=compute_cap --format=csv,noheader'); sys.exit(1)\n"
    )
    system = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    project = write(tmp_path / "p", {"pyproject.toml": system, "own.py": backend})
    options = ["--python", environment.root, "--arch=9.0a;8.0"]
    said = warm_kiln("build", project, *options, cwd=tmp_path, status=1).stderr
    assert "True False\n(9, 0)\n8.0\n9.0\n" in said
    write(tmp_path, {"setup.py": ask, "train.py": ask})
    for script, answer in (("setup.py", "True"), ("train.py", "False")):
        ran = warm_kiln("run", *options, "--", "python", script, cwd=tmp_path)
        assert ran.stdout.split()[0] == answer


def test_pkg_resources_comes_from_an_older_setuptools(kiln, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "packaging").symlink_to(Path(pytest.__file__).parents[1] / "packaging")
    links = tmp_path / "links"
    links.mkdir()
    pure_wheel(links, "setuptools", "", version="81.0")
    backend = """
        def build_wheel(*arguments):
            try:
                import setuptools
            except ImportError:
                import pkg_resources
            raise SystemExit("got that far")
    """
    system = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    project = write(tmp_path / "p", {"pyproject.toml": system, "own.py": backend})
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(links), "UV_FIND_LINKS": str(links)}
    env["UV_OFFLINE"] = "1"
    said = kiln("build", project, "--python", tmp_path / "env", env=env, cwd=tmp_path, status=1)
    assert "setuptools<82" in said.stderr and "got that far" in said.stderr
