"""Matrices, portable and reproducible builds, ROCm and tvm-ffi."""

import importlib.util
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from tiny_kernel import BUILD_TOML, contents, evaluate, metadata, write_files, write_kernel

# Each line needs a libstdc++ newer than manylinux_2_28's, or state that it must share with it.
MODERN_SOURCE = """\
#include <charconv>
#include <filesystem>
#include <format>
#include <iostream>
#include <regex>
#include <sstream>
#include <c10/util/Exception.h>

struct Grouped : std::numpunct<char> {
  std::string do_grouping() const override { return "\\3"; }
};

extern "C" int answer() {
  std::stringstream text;
  text.imbue(std::locale(std::locale::classic(), new Grouped));
  text << 1234567;
  char digits[32] = {};
  std::to_chars(digits, digits + 31, 0.5);
  std::cout << text.view() << ' ' << digits << ' ' << std::format("{:03}", 7) << ' '
            << std::filesystem::path("a/../b").lexically_normal().string() << ' '
            << std::regex_match("abc123", std::regex("[[:alpha:]]+\\\\d+")) << std::endl;
  try {
    TORCH_CHECK(false, "thrown in libc10");
  } catch (const std::exception& error) {
    return std::string_view(error.what()).starts_with("thrown in libc10");
  }
}
"""
INTERNAL_SOURCE = """\
namespace {
__device__ int counter;
__global__ void bump() { ++counter; }
const void* volatile keep = (const void*)bump;
}
"""
SETUP_PY = """\
from setuptools import Extension, setup
setup(name="tiny", version="1", ext_modules=[Extension("tiny", ["tiny.cpp"])])
"""
MODULE_SOURCE = """\
#include <Python.h>
#include <sstream>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny", __FILE__};
PyMODINIT_FUNC PyInit_tiny() { return std::stringstream() ? PyModule_Create(&module) : nullptr; }
"""
HIP_SOURCE = """\
#include <cuda_runtime.h>
#include <c10/core/DeviceType.h>
#include "helper.cuh"
#include "third_party/vendored.h"
static_assert(kVendored[0] == 'c', "hipify converted a vendored header");
__global__ void fill(int* out) { *out = 1; }
extern "C" void launch(int* out) { fill<<<1, 1, 0, stream()>>>(out); }
extern "C" int answer() { return cudaSuccess + 42; }
"""


def forget_results(kiln):
    for entry in kiln.store.iterdir():
        if entry.name != "toolchain-1":
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def build_cold_twice(kiln, project, *options):
    """From two paths, with different job counts. Returns the first output folder."""
    folders = []
    for jobs, copy in ((1, project), (3, project.with_name("moved elsewhere"))):
        forget_results(kiln)
        folders.append(project.with_name(f"out-{jobs}"))
        result = kiln.json("build", copy, "-j", jobs, "-o", folders[-1], *options)
        assert result["steps"]["cached"] == 0
        if jobs == 1:
            shutil.copytree(
                project, project.with_name("moved elsewhere"), copy_function=shutil.copy
            )
    assert contents(folders[0]) == contents(folders[1])
    return folders[0]


def test_one_failing_variant_does_not_lose_the_others(warm_kiln, tmp_path):
    project = write_kernel(tmp_path, {"csrc/answer.cu": "#error broken\n"})
    options = ["--backend", "cpu,cuda,metal", "--arch", "9.0", "-o", tmp_path / "out"]
    result = warm_kiln.json("build", project, *options, status=1)
    assert [cell["status"] for cell in result["variants"]] == ["built", "failed", "skipped"]
    assert [Path(output) for output in result["outputs"]] == list((tmp_path / "out").iterdir())
    assert not (project / "torchkiln.lock").exists()


def test_a_source_with_only_internal_linkage_gives_the_same_bytes(kiln, tmp_path):
    project = write_kernel(tmp_path / "kernel", {"csrc/answer.cu": INTERNAL_SOURCE})
    write_files(project, {"torch-ext/tiny_op/__init__.py": "from ._ops import ops\n"})
    (variant,) = build_cold_twice(kiln, project, "--arch", "9.0").iterdir()
    record = metadata(variant)["torchkiln"]
    assert set(record["tools"]) == {"c++", "nvcc", "torch"}
    assert "arch=compute_90,code=sm_90" in record["commands"][0]


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_portable_builds_meet_manylinux_work_and_are_reproducible(kiln, tmp_path):
    toml = BUILD_TOML.replace("[kernel.cpu]", '[kernel.cpu]\ncxx-flags = ["-std=c++20", "-O0"]')
    project = write_kernel(tmp_path / "a/k", {"build.toml": toml, "csrc/answer.cpp": MODERN_SOURCE})
    options = ["--portable", "--backend", "cpu", "--lock", tmp_path / "torchkiln.lock"]
    output = tmp_path / "out"
    kiln("build", project, "-o", output, *options)
    assert evaluate(output, "cpu", "kernel.answer()") == "1,234,567 0.5 007 b 1\n1"
    (module,) = output.glob("*/*.so")
    facts = subprocess.check_output(["readelf", "--dynamic", "--version-info", module], text=True)
    assert "RPATH" not in facts and "RUNPATH" not in facts
    for prefix, ceiling in {"GLIBC_2": 28, "GLIBCXX_3.4": 24, "CXXABI_1.3": 11}.items():
        assert max(map(int, re.findall(re.escape(prefix) + r"\.(\d+)", facts))) <= ceiling

    package = write_files(tmp_path / "b/p", {"setup.py": SETUP_PY, "tiny.cpp": MODULE_SOURCE})
    (wheel,) = build_cold_twice(kiln, package, *options).iterdir()
    assert "-manylinux_2_28_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        (module,) = (archive.extract(n, tmp_path) for n in archive.namelist() if n.endswith(".so"))
    assert not re.search(
        "R(UN)?PATH", subprocess.check_output(["readelf", "-d", module], text=True)
    )


@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_a_rocm_module_is_hipified_and_cached_by_target(warm_kiln, tmp_path):
    files = {
        "csrc/answer.cu": HIP_SOURCE,
        "csrc/helper.cuh": "inline cudaStream_t stream() { return nullptr; }\n",
        "csrc/third_party/vendored.h": 'constexpr char kVendored[] = "cudaStream_t";\n',
    }
    project = write_kernel(tmp_path / "kernel", files)
    before = contents(project)
    options = [project, "--backend", "rocm", "-o", tmp_path / "out"]
    first = warm_kiln.json("build", *options, env={"PYTORCH_ROCM_ARCH": "gfx90a"})
    assert first["steps"]["fallback"] == 0
    log = warm_kiln("build", *options, "--arch", "gfx90a;gfx1030", "-v").stderr
    assert re.findall(r"^compile .*\((gfx\w+)\): ", log, re.MULTILINE) == ["gfx1030"]
    variant = Path(*first["outputs"])
    assert metadata(variant)["backend"] == {"type": "rocm", "archs": ["gfx1030", "gfx90a"]}
    assert sorted(warm_kiln.json("audit", *variant.glob("*.so"))["gpu_archs"]) == [
        "gfx1030",
        "gfx90a",
    ]
    assert contents(project) == before

    toml = BUILD_TOML.replace("[kernel.rocm]", '[kernel.rocm]\nrocm-archs = ["gfx942"]')
    write_files(project, {"build.toml": toml})
    message = warm_kiln("build", *options, "--arch", "gfx90a", status=2).stderr
    assert "empty set of architectures" in message


@pytest.mark.skipif(not importlib.util.find_spec("tvm_ffi"), reason="needs apache-tvm-ffi")
def test_a_tvm_ffi_kernel(warm_kiln, tmp_path):
    binding = """#include <tvm/ffi/function.h>
extern "C" int answer();
TVM_FFI_DLL_EXPORT_TYPED_FUNC(answer, answer);
"""
    files = {
        "build.toml": BUILD_TOML.replace("[torch]", "[tvm-ffi]").replace(
            "torch-ext", "tvm-ffi-ext"
        ),
        "tvm-ffi-ext/binding.cpp": binding,
        "tvm-ffi-ext/tiny_op/__init__.py": "from ._ops import ops\n",
    }
    project = write_kernel(tmp_path / "kernel", files)
    result = warm_kiln.json("build", project, "--backend", "cpu", "-o", tmp_path / "out")
    assert Path(*result["outputs"]).name.startswith("tvm-ffi01-cpu-")
    assert evaluate(tmp_path / "out", "cpu", "kernel.ops.answer()") == "42"
