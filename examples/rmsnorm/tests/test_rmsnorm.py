"""Compares the kernel with Torch. Build it first, into dist/ here or the folder in $KERNEL_DIR."""

import os
from pathlib import Path

import kernels
import pytest
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(scope="module")
def kernel():
    folder = os.environ.get("KERNEL_DIR", Path(__file__).parents[1] / "dist")
    return kernels.get_local_kernel(Path(folder), backend=DEVICE)


def random(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(DEVICE, dtype)


def reference(x, weight):
    return torch.nn.functional.rms_norm(x.float(), x.shape[-1:], weight.float(), 1e-6).to(x.dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1,), (7, 33), (2, 40, 4096), (0, 8)])
def test_matches_torch(kernel, dtype, shape):
    x, weight = random(*shape, dtype=dtype), random(shape[-1], dtype=dtype, seed=1)
    torch.testing.assert_close(kernel.rms_norm(x, weight), reference(x, weight))


@pytest.mark.parametrize("dtype", DTYPES)
def test_adds_the_residual_in_place(kernel, dtype):
    x, residual = random(5, 1500, dtype=dtype), random(5, 1500, dtype=dtype, seed=1)
    weight, total = random(1500, dtype=dtype, seed=2), x + residual
    out = kernel.rms_norm(x, weight, residual=residual)
    torch.testing.assert_close(residual, total)
    torch.testing.assert_close(out, reference(total, weight))


def test_refuses_a_weight_of_the_wrong_shape(kernel):
    with pytest.raises(RuntimeError, match="weight has shape"):
        kernel.rms_norm(random(2, 8), random(7))
