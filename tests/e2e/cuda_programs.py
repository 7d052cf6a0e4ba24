"""Small CUDA programs, built through torchkiln and run on a GPU or on stand_in_cudart.cu."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from small_torch import has_driver
from tiny_kernel import write_files

# The stand-in reads machine code, which must not be compressed.
NVCC = ["nvcc", "-Xcompiler=-fPIC", "-Xfatbin=-compress=false"]
GPU_FLAGS = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]
on_both = pytest.mark.parametrize(
    "cuda", ["stand-in", pytest.param("shared", marks=pytest.mark.gpu)], indirect=True
)

CELL = """\
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
inline int* NewCell() {
  int *cell = 0, zero = 0;
  cudaMalloc((void**)&cell, 64);
  cudaMemcpy(cell, &zero, sizeof zero, cudaMemcpyHostToDevice);
  return cell;
}
inline void Show(int* cell) {
  int value = -1, error = cudaGetLastError();
  if (!error) error = cudaDeviceSynchronize();
  cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost);
  dprintf(1, error ? "error %d\\n" : "value %d\\n", error ? error : value);
  if (error) exit(3);
}
"""


def fill(number):
    """The mangled name of an instance of `template <int N> __global__ void fill(int*)`."""
    return f"_Z4fillILi{number}EEvPi"


def toolkit():
    return Path(shutil.which("nvcc")).resolve().parents[1]


def build_stand_in(folder):
    source = Path(__file__).with_name("stand_in_cudart.cu")
    command = ["g++", "-std=c++17", "-shared", "-fPIC", f"-I{toolkit()}/include", "-xc++", source]
    subprocess.run([*command, "-o", folder / "libcudart.so"], check=True)
    return folder


class Cuda:
    """A CUDA runtime to link with: "stand-in", "shared" or "static"."""

    def __init__(self, kind, stand_in):
        self.real = kind != "stand-in"
        if self.real and not has_driver():
            pytest.skip("needs an NVIDIA GPU")
        folder = toolkit() / "lib64" if self.real else stand_in
        library = "-lcudart_static" if kind == "static" else "-lcudart"
        self.flags = [f"-L{folder}", f"-Wl,-rpath,{folder}", library, "-pthread", "-ldl"]


class Run:
    def __init__(self, result):
        self.status, self.out, self.err = result.returncode, result.stdout, result.stderr
        self.values = [int(value) for value in re.findall(r"^value (-?\d+)", self.out, re.M)]
        self.uses = re.findall(r"^(\w+) (\S+) in (\S+)$", self.out, re.M)
        self.kernels = [kernel for _, kernel, _ in self.uses]
        self.compiles = self.err.count("torchkiln: compiling")


class Project:
    """Built with one store, and run with another that starts empty."""

    def __init__(self, kiln, path, files):
        self.kiln = kiln
        self.path = write_files(path, {"cell.h": CELL, **files})
        self.store = path / "store"

    def compile(self, source, *flags, kernels="on-demand", options=(), **arguments):
        """Returns what -v says."""
        on_host = ["g++", "-fPIC", f"-I{toolkit()}/include"]
        archs = [] if any("arch" in flag for flag in flags) else GPU_FLAGS
        command = [*NVCC, *archs] if source.endswith(".cu") else on_host
        words = ["run", "-v", "--kernels", kernels, *options, "--", *command, *flags, "-c", source]
        return self.kiln(*words, cwd=self.path, **arguments).stderr

    def link(self, cuda, *inputs, output="main"):
        """Without torchkiln."""
        subprocess.run(["g++", *inputs, *cuda.flags, "-o", output], cwd=self.path, check=True)
        return self.path / output

    def environment(self, **changes):
        path = os.pathsep.join([str(self.kiln.program.parent), self.kiln.env["PATH"]])
        env = {**self.kiln.env, "PATH": path, "TORCHKILN_CACHE": self.store, **changes}
        if "TORCHKILN_PROGRAM" not in changes:
            env.pop("TORCHKILN_PROGRAM", None)
        return {name: str(value) for name, value in env.items()}

    def start(self, *arguments, program="main", **env):
        return subprocess.Popen(
            [self.path / program, *map(str, arguments)],
            cwd=self.path,
            env=self.environment(**env),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, ok=True, **options):
        return finish(self.start(*arguments, **options), ok)

    def warm(self, *arguments, status=0, **env):
        env = {"TORCHKILN_CACHE": str(self.store), **env}
        result = self.kiln("warm", "--json", *arguments, cwd=self.path, env=env, status=status)
        return {**json.loads(result.stdout or "{}"), "messages": result.stderr}


def finish(process, ok=True):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert (process.returncode == 0) == ok, out + err
    return Run(subprocess.CompletedProcess([], process.returncode, out, err))


def toolkit_with(folder, **scripts):
    """A CUDA_HOME in which each named program first runs a line of shell."""
    for name in ("nvvm/bin/cicc", "nvvm/libdevice", "bin/ptxas", "bin/fatbinary"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        script = scripts.get(Path(name).name)
        if script is None:
            (folder / name).symlink_to(toolkit() / name)
        else:
            real = toolkit() / name
            text = f'#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\nexec {real} "$@"\n'
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
    return str(folder)


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory, nvcc_on_path):
    return build_stand_in(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture
def cuda(request, stand_in):
    return Cuda(getattr(request, "param", "stand-in"), stand_in)


@pytest.fixture
def new_program(warm_kiln, tmp_path):
    return lambda files, name="project": Project(warm_kiln, tmp_path / name, files)
