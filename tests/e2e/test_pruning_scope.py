"""What is pruned besides the installed libraries of CUDA and C++: HIP, and own headers."""

import shutil
import subprocess
from pathlib import Path

import pytest
from small_library import spans
from tiny_kernel import write_files

needs_hipcc = pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
HIPCC = ["hipcc", "--offload-arch=gfx90a", "--offload-arch=gfx1030", "-std=c++17", "-c", "k.hip"]
HIP_KERNELS = """\
#include <hip/hip_runtime.h>
#include <complex>
#include <map>
#include <regex>
__device__ int calls;
template <class F> __global__ void apply(F f, float* x) { *x = f(*x); ++calls; }
extern "C" __global__ void square(std::complex<float>* z) { *z = *z * *z; }
int launch(float* x, const std::map<int, int>& sizes) {
  apply<<<sizes.at(0), 1>>>([] __device__ (float v) { return std::max(v, 0.f); }, x);
  return sizes.size();
}
"""
OWN_PROJECT = {
    "shapes.h": """\
struct __attribute__((visibility("default"))) Shape {
  virtual ~Shape();
  virtual int sides() const { return 3; }
};
__attribute__((visibility("default"))) int count(const Shape&);
inline int unused() { return UNUSED; }
""",
    "shapes.cpp": """\
#include "shapes.h"
Shape::~Shape() {}
int count(const Shape& shape) { return shape.sides(); }
int main() { return count(Shape()); }
""",
}


def rocm():
    return {"ROCM_PATH": str(Path(shutil.which("hipcc")).parents[1])}


def compiles(trace):
    return [span for span in spans(trace) if span["name"].startswith("compile ")]


@needs_hipcc
def test_hip_is_pruned_for_each_target_and_verified(kiln, tmp_path):
    write_files(tmp_path, {"k.hip": HIP_KERNELS})
    report = kiln.json(
        "run", "--verify", "--trace", "trace.json", "--", *HIPCC, cwd=tmp_path, env=rocm()
    )
    assert report["steps"]["fallback"] == 0
    steps = compiles(tmp_path / "trace.json")
    whole = [step["input_bytes"] for step in steps if "unpruned" in step["name"]]
    pruned = [step["input_bytes"] for step in steps if "unpruned" not in step["name"]]
    assert len(whole) == len(pruned) == 3
    assert max(pruned) < 0.7 * min(whole)
    assert sum(span["name"].startswith("verify ") for span in spans(tmp_path / "trace.json")) == 2


@needs_hipcc
def test_an_error_in_hip_is_the_compilers_own(kiln, tmp_path):
    write_files(
        tmp_path, {"k.hip": "#include <vector>\n#define F(x) x + typo\nint f() { return F(1); }\n"}
    )
    failed = kiln("run", "--", *HIPCC, cwd=tmp_path, env=rocm(), status=1)
    assert "expanded from macro 'F'" in failed.stderr
    assert "without pruning" not in failed.stderr


@needs_hipcc
def test_a_hip_kernel_that_only_the_host_half_has_is_noticed(kiln, tmp_path):
    source = """\
#include <hip/hip_runtime.h>
template <int> __global__ void k() {}
void launch() {
  k<1><<<1, 1>>>();
#ifndef __HIP_DEVICE_COMPILE__
  k<2><<<1, 1>>>();
#endif
}
"""
    write_files(tmp_path, {"k.hip": source})
    ran = kiln("run", "--", *HIPCC, cwd=tmp_path, env=rocm())
    assert "without pruning: its host code launches a kernel that the GPU code lacks" in ran.stderr


@needs_hipcc
def test_a_static_device_variable_that_a_header_sets_stays_a_variable(kiln, tmp_path):
    header = """\
static __device__ int scale = 1;
inline void set(int v) { (void)hipMemcpyToSymbol(HIP_SYMBOL(scale), &v, 4); }
"""
    source = """\
#include <hip/hip_runtime.h>
#include "scale.h"
__global__ void k(int* p) { *p = scale; }
void go(int* p) { set(7); k<<<1, 1>>>(p); }
"""
    write_files(tmp_path, {"scale.h": header, "k.hip": source})
    command = ["--prune-own-headers", "--verify", "--", *HIPCC, "-g"]
    assert kiln.json("run", *command, cwd=tmp_path, env=rocm())["steps"]["fallback"] == 0

    only_host = "#ifndef __HIP_DEVICE_COMPILE__\nset(7);\n#endif\n"
    write_files(tmp_path, {"k.hip": source.replace("set(7);", f"\n{only_host}")})
    ran = kiln("run", "--prune-own-headers", "--", *HIPCC, cwd=tmp_path, env=rocm())
    assert "without pruning: its GPU code lacks scale" in ran.stderr


def test_own_headers_are_pruned_only_when_asked(kiln, tmp_path):
    write_files(tmp_path, OWN_PROJECT)
    command = ["--", "g++", "-fvisibility=hidden", "-c", "shapes.cpp"]
    # What nothing reaches is then not compiled at all.
    assert kiln.json("run", "--prune-own-headers", *command, cwd=tmp_path)["steps"]["fallback"] == 0
    assert "UNUSED" in kiln("run", *command, cwd=tmp_path, status=1).stderr
    write_files(tmp_path, {"torchkiln.toml": "prune-own-headers = true\n"})
    kiln("run", *command, cwd=tmp_path)
    kiln("run", "--no-prune", *command, cwd=tmp_path, status=1)

    report = kiln.json("run", "--verify", *command, "-DUNUSED=0", cwd=tmp_path)
    assert report["steps"]["fallback"] == 0
    subprocess.run(["g++", "shapes.o"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 3


def test_verify_falls_back_on_cudafes_wording_where_that_gives_other_code(kiln, tmp_path):
    header = """\
#include <source_location>
inline int column() {          return std::source_location::current().column(); }
"""
    write_files(
        tmp_path,
        {"place.h": header, "k.cu": '#include "place.h"\nint main() { return column(); }\n'},
    )
    nvcc = ["nvcc", "-std=c++20", "-arch=sm_90", "-c", "k.cu"]

    def answer():
        subprocess.run(["nvcc", "k.o"], cwd=tmp_path, check=True)
        return subprocess.run([tmp_path / "a.out"]).returncode

    subprocess.run(nvcc, cwd=tmp_path, check=True)
    plain = answer()
    ran = kiln("run", "--prune-own-headers", "--verify", "--", *nvcc, cwd=tmp_path)
    assert "through cudafe++, since otherwise column() differs" in ran.stderr
    assert answer() == plain


def test_cutlass_is_a_library_unless_it_lies_in_the_project(kiln, tmp_path):
    headers = {
        "include/cutlass/cutlass.h": "inline int unused() { return UNUSED; }\n",
        "include/cute/tensor.hpp": "inline int other() { return UNUSED; }\n",
    }
    source = "#include <cutlass/cutlass.h>\n#include <cute/tensor.hpp>\nint f() { return 1; }\n"
    project = write_files(tmp_path / "project", {"a.cpp": source, **headers})
    outside = write_files(tmp_path / "cutlass", headers)
    kiln("run", "--", "g++", f"-I{outside}/include", "-c", "a.cpp", cwd=project)
    inside = kiln("run", "--", "g++", "-Iinclude", "-c", "a.cpp", cwd=project, status=1)
    assert "UNUSED" in inside.stderr


def test_a_source_that_another_includes_stays_whole(kiln, tmp_path):
    files = {"a.cpp": '#include "b.cpp"\n', "b.cpp": "inline int unused() { return UNUSED; }\n"}
    write_files(tmp_path, files)
    kiln("run", "--prune-own-headers", "--", "g++", "-c", "a.cpp", cwd=tmp_path, status=1)


@pytest.mark.parametrize("folders", ["", "/usr/local/lib:", "lib"])
def test_a_relative_library_path_does_not_stop_pruning(kiln, tmp_path, folders):
    write_files(tmp_path, {"a.cpp": "#include <vector>\nint f() { return 1; }\n"})
    command = ["--trace", "trace.json", "--", "g++", "-c", "a.cpp"]
    kiln("run", *command, cwd=tmp_path, env={"LIBRARY_PATH": folders})
    assert [step["name"] for step in compiles(tmp_path / "trace.json")] == ["compile a.cpp"]
