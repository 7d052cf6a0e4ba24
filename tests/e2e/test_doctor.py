"""`torchkiln doctor`."""

import zipfile

import pytest
from native_files import fatbin, section_source, wheel
from small_torch import (
    SUFFIX,
    TAG,
    USES_TORCH,
    codes,
    driver,
    extension,
    finding,
    named_library,
    without_driver,
)


@pytest.fixture
def environment(small_torch, tmp_path):
    return small_torch.copy(tmp_path / "env")


@pytest.fixture
def doctor(warm_kiln, environment):
    def run(*args, status=1, **options):
        return warm_kiln.json(
            "doctor", *args, "--python", environment.root, status=status, **options
        )

    return run


def toolkit(folder, nvcc, ptxas, newest_gcc=99):
    """Answers questions about itself, and compiles nothing."""
    files = {
        "bin/nvcc": f'#!/bin/sh\ncase $1 in --list*) echo sm_90;; *) echo ", V{nvcc}";; esac\n',
        "bin/ptxas": f'#!/bin/sh\necho "release, V{ptxas}"\n',
        "include/cuda_runtime_api.h": f"#define CUDART_VERSION {nvcc[:2]}0{nvcc[3]}0\n",
        "include/crt/host_config.h": f"#if __GNUC__ > {newest_gcc}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return {"CUDA_HOME": str(folder)}


def test_this_machine_is_sound(warm_kiln):
    report = warm_kiln.json("doctor")
    assert report["components"]["torch"].startswith("2.11.0")
    assert report["components"]["trial-compile"] == "works"


def test_the_toolkit_is_held_against_torch_itself_and_the_compiler(doctor, tmp_path):
    assert codes(doctor(status=0, env=toolkit(tmp_path / "a", "13.0.1", "13.0.1"))) == []
    minor = doctor(status=0, env=toolkit(tmp_path / "b", "13.1.1", "13.1.1"))
    assert finding(minor, "toolkit-mismatch")["severity"] == "warning"
    major = doctor(env=toolkit(tmp_path / "c", "12.8.1", "12.8.1"))
    assert "Torch was built with CUDA 13.0" in finding(major, "toolkit-mismatch")["message"]
    mixed = doctor(env=toolkit(tmp_path / "d", "13.0.1", "12.8.1"))
    assert finding(mixed, "toolkit-mismatch")["file"].endswith("ptxas")
    picky = toolkit(tmp_path / "e", "13.0.1", "13.0.1", newest_gcc=5)
    assert codes(doctor(env={**picky, "CXX": "g++"})) == ["host-compiler"]


def test_torch_is_held_against_the_driver_and_the_gpu(doctor, environment, tmp_path):
    kernels = section_source(".nv_fatbin", fatbin("sm_90"))
    library = named_library(
        environment.c10.with_name("libtorch_cuda.so"), kernels, environment.cudart
    )
    named_library(library.with_name("libtorch_python.so"), "", library, "-Wl,-rpath,$ORIGIN")
    env = toolkit(tmp_path / "cuda", "13.0.1", "13.0.1")
    env["LD_LIBRARY_PATH"] = str(driver(tmp_path / "driver", cuda=12080, arch=120).parent)
    report = doctor(env=env)
    assert codes(report) == ["driver-too-old", "gpu-not-covered"]
    assert report["components"]["gpus"] == "G (12.0)"


def test_packages_that_overwrote_each_other(doctor, environment, tmp_path):
    for name, content in (("nvidia_nccl_cu13", b"new"), ("nvidia_nccl_cu12", b"old")):
        files = {"nvidia/nccl/lib/libnccl.so.2": content, "nvidia/__init__.py": b""}
        with zipfile.ZipFile(wheel(tmp_path / f"{name}-2.0-{TAG}.whl", files)) as archive:
            archive.extractall(environment.site)
    report = doctor(env=toolkit(tmp_path / "cuda", "13.0.1", "13.0.1"))
    found = finding(report, "overwritten-files")
    assert (
        "in 1 file " in found["message"] and "now that of nvidia-nccl-cu12 2.0" in found["message"]
    )
    assert "nvidia-nccl-cu12" in finding(report, "cuda-major")["message"]


def test_a_loader_error_that_the_package_swallows_is_explained(doctor, environment):
    source = "namespace c10::cuda { void SetDevice(int); } void f() { c10::cuda::SetDevice(0); }"
    extension(environment.site / "p/_C.so", source, environment.c10)
    (environment.site / "p/__init__.py").write_text(
        "import ctypes, torch\ntry: ctypes.CDLL(__path__[0] + '/_C.so')\nexcept OSError: pass\n"
        "raise RuntimeError('operator p::nms does not exist')\n"
    )
    report = doctor("p")
    assert codes(report) == ["changed-signature", "import-failed"]
    assert "p::nms" in finding(report, "import-failed")["message"]


def test_a_module_that_needs_torch_imported_first(doctor, environment):
    extension(environment.site / f"ext{SUFFIX}", USES_TORCH, environment.c10)
    assert codes(doctor("ext")) == ["import-torch-first"]


@without_driver
def test_a_module_that_needs_the_driver(doctor, environment, tmp_path):
    stub = driver(tmp_path / "driver")
    extension(environment.site / "ext.so", "", stub)
    assert "not at fault" in finding(doctor("ext"), "no-driver")["message"]
    assert doctor("ext", status=0, env={"LD_LIBRARY_PATH": str(stub.parent)})["findings"] == []


def test_modules_that_are_absent_crash_or_are_for_another_python(doctor, warm_kiln, environment):
    assert codes(doctor("ext")) == ["not-installed"]
    extension(environment.site / "ext.cpython-38-x86_64-linux-gnu.so")
    assert codes(doctor("ext")) == ["python-mismatch"]
    (environment.site / "dies.py").write_text("import os\nos.abort()\n")
    assert "the interpreter died" in finding(doctor("dies"), "import-failed")["message"]
    assert "torchkiln audit" in warm_kiln("doctor", "dist/p.whl", status=2).stderr


def test_what_the_import_itself_said_is_shown_and_advised_on(doctor, environment):
    (environment.site / "old.py").write_text(
        "print('A module that was compiled using NumPy 1.x cannot be run in')\n"
        "try: raise KeyError('the first fault')\n"
        "except KeyError: raise ImportError('it failed')\n"
    )
    found = finding(doctor("old"), "import-failed")
    for words in ("it failed", "old.py:3", "the first fault", "using NumPy 1.x"):
        assert words in found["message"]
    assert "numpy<2" in found["hint"]
    (environment.site / "odd.py").write_text("raise ValueError\n")
    assert "found no cause" in finding(doctor("odd"), "import-failed")["hint"]


def test_a_checkout_that_hides_the_installed_package(doctor, environment, tmp_path):
    for root in (environment.site, tmp_path / "checkout"):
        (root / "p").mkdir(parents=True)
        (root / "p/__init__.py").write_text("import p.ext\n")
    extension(environment.site / "p/ext.so")
    (environment.site / "user.py").write_text("import p\n")
    for module in ("p", "user"):
        found = finding(doctor(module, cwd=tmp_path / "checkout"), "shadowed")
        assert f"checkout/p hides {environment.site}/p" in found["message"]


def test_a_module_whose_library_another_package_overwrote(doctor, environment, tmp_path):
    name = "nvidia/nccl/lib/libnccl.so.2"
    for release, source in (("cu13", "int shrink() { return 0; }"), ("cu12", "")):
        library = named_library(tmp_path / release / "libnccl.so.2", source)
        path = wheel(
            tmp_path / f"nvidia_nccl_{release}-2.0-{TAG}.whl", {name: library.read_bytes()}
        )
        with zipfile.ZipFile(path) as archive:
            archive.extractall(environment.site)
    source = 'extern "C" int shrink(); auto* used = shrink;'
    module = extension(tmp_path / "ext.so", source, library, "-Wl,-rpath,$ORIGIN/nvidia/nccl/lib")
    (environment.site / "ext.so").symlink_to(module)  # As uv's --link-mode=symlink leaves it.
    assert "now that of nvidia-nccl-cu12" in finding(doctor("ext"), "overwritten-files")["message"]


def test_wheels_of_several_releases_get_their_pins(doctor, warm_kiln, environment):
    env = toolkit(environment.site / "nvidia/cu13", "13.0.1", "13.0.1")
    for name in ("nvidia_cuda_nvcc-13.0.88", "nvidia_nvvm-13.5.37"):
        (environment.site / f"{name}.dist-info").mkdir()
    hint = finding(doctor(status=0, env=env), "toolkit-mismatch")["hint"]
    assert "'nvidia-nvvm==13.0.*'" in hint and "nvidia-cuda-nvcc" not in hint
    assert (
        hint in warm_kiln("run", "--python", environment.root, "--arch=9.0", "true", env=env).stderr
    )
