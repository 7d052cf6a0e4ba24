"""--verify on the real Torch headers, where it must raise no false alarm."""

import json
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from tiny_kernel import write_files

TORCH = Path(find_spec("torch").origin).parent
FLAGS = ["-std=c++17", "-O2", "-I", TORCH / "include"]
FLAGS += ["-I", TORCH / "include/torch/csrc/api/include", "-I", sysconfig.get_path("include")]

# Its literals get other numbers once the library's unused ones are gone.
KERNELS = """\
#include <ATen/native/cuda/Loops.cuh>
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
void twice(at::TensorIteratorBase& iterator) {
  at::native::gpu_kernel(iterator, [] GPU_LAMBDA(float x) { return 2 * x; });
}
void scan(int* begin, int* end) { thrust::inclusive_scan(thrust::device, begin, end, begin); }
"""
BINDING = """\
#include <ATen/core/Tensor.h>
#include <pybind11/pybind11.h>
#include <torch/library.h>
at::Tensor twice(const at::Tensor& x) {
  TORCH_CHECK(x.dim() == 1, "one dimension, not ", x.dim());
  return x.mul(2);
}
TORCH_LIBRARY(verified, library) { library.def("twice", &twice); }
PYBIND11_MODULE(verified, module) { module.def("add", [](int a, int b) { return a + b; }); }
"""
THRUST = """\
#include <thrust/complex.h>
#include <string>
__global__ void conjugate(thrust::complex<float>* z) { *z = thrust::conj(*z); }
std::string launch() { conjugate<<<1, 1>>>(nullptr); return [] { return std::to_string(1); }(); }
"""
NVCC = ["nvcc", "-arch=sm_90", "--extended-lambda", "--expt-relaxed-constexpr"]


@pytest.mark.parametrize(
    ("command", "name", "text"),
    [
        (NVCC, "kernels.cu", KERNELS),
        (["g++"], "binding.cpp", BINDING),
        (["clang++"], "binding.cpp", BINDING),
        ([*NVCC, "-ccbin=clang++"], "thrust.cu", THRUST),
    ],
    ids=["nvcc", "gcc", "clang", "nvcc-clang"],
)
def test_a_correct_build_passes(warm_kiln, tmp_path, command, name, text):
    write_files(tmp_path, {name: text})
    options = ["--verify", "--json", "--trace", "trace.json"]
    ran = warm_kiln("run", *options, "--", *command, *FLAGS, "-c", name, cwd=tmp_path)
    assert json.loads(ran.stdout)["steps"]["fallback"] == 0, ran.stderr
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"].startswith("verify ") for event in events) == 2


def test_a_source_that_needs_the_optimiser_is_built_whole(warm_kiln, tmp_path):
    source = '#include <utility>\nvoid f() { int n = 1; asm("" :: "i"(n)); }\n'
    write_files(tmp_path, {"a.cpp": source})
    ran = warm_kiln("run", "--verify", "--", "g++", "-O2", "-c", "a.cpp", cwd=tmp_path)
    assert "without pruning: --verify cannot compile its host code" in ran.stderr
