"""Holds the audit's "will launch" and "will not" to what a real GPU does."""

import os
import shutil
import subprocess
import sys

import pytest
from small_torch import codes, has_driver

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
SOURCE = """
__global__ void fill(int* out) { *out = 42; }
extern "C" int launch() {
  int* device = nullptr;
  int value = 0;
  if (cudaError_t error = cudaMalloc(&device, sizeof(int))) return -error;
  fill<<<1, 1>>>(device);
  if (cudaError_t error = cudaGetLastError()) return -error;
  cudaMemcpy(&value, device, sizeof(int), cudaMemcpyDeviceToHost);
  return value;
}
"""
NO_KERNEL_IMAGE = -209
TARGETS = {
    "8.0": "arch=compute_80,code=sm_80",
    "8.0+PTX": "arch=compute_80,code=[sm_80,compute_80]",
    "9.0": "arch=compute_90,code=sm_90",
    "9.0a": "arch=compute_90a,code=sm_90a",
    "12.0": "arch=compute_120,code=sm_120",
}


def build(folder, arch):
    (folder / "k.cu").write_text(SOURCE)
    command = [NVCC, "-shared", "-Xcompiler=-fPIC", "-gencode", TARGETS[arch], "k.cu", "-o", "k.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "k.so"


@pytest.mark.gpu
@pytest.mark.skipif(not NVCC or not has_driver(), reason="needs an NVIDIA GPU and nvcc")
@pytest.mark.parametrize("arch", TARGETS)
def test_the_audit_foretells_the_launch(warm_kiln, tmp_path, arch):
    library = build(tmp_path, arch)
    one_gpu = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    code = f"import ctypes; print(ctypes.CDLL({str(library)!r}).launch())"
    result = int(
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **one_gpu})
    )
    assert result in (42, NO_KERNEL_IMAGE)
    print(f"{arch}: {'launches' if result == 42 else 'no kernel image'}")
    report = warm_kiln.json("audit", library, status=int(result != 42), env=one_gpu)
    assert report["gpu_archs"] == [arch]
    assert codes(report) == ([] if result == 42 else ["gpu-not-covered"])


@pytest.mark.skipif(not NVCC, reason="needs nvcc")
@pytest.mark.parametrize("arch", ["8.0+PTX", "9.0a"])
def test_what_nvcc_builds_is_read_without_a_gpu(warm_kiln, tmp_path, arch):
    library = build(tmp_path, arch)
    assert warm_kiln.json("audit", library, "--arch", "9.0")["gpu_archs"] == [arch]
    assert codes(warm_kiln.json("audit", library, "--arch", "7.5", status=1)) == ["gpu-not-covered"]
