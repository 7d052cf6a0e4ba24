"""For each kernel in jit_kernels/: its results on a GPU, and those that Torch gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Kernel = Callable[..., Any]
Check = Callable[[Kernel], tuple[Any, Any]]
CHECKS: dict[str, Check] = {}
TOLERANCES = {torch.float16: 5e-3, torch.bfloat16: 3e-2}


def check(function: Check) -> Check:
    CHECKS[function.__name__] = function
    return function


def verify(name: str, kernel: Kernel) -> None:
    """Raises AssertionError if the kernel's results are not Torch's."""
    torch.manual_seed(0)
    got, wanted = CHECKS[name](kernel)
    tolerance = TOLERANCES.get(got.dtype, 1e-3 if got.is_floating_point() else 0)
    torch.testing.assert_close(got, wanted.to(got.dtype), rtol=tolerance, atol=tolerance)


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def integers(limit: int, *shape: int) -> torch.Tensor:
    return torch.randint(limit, shape, device="cuda")


@check
def adam_step(kernel: Kernel) -> tuple[Any, Any]:
    p, m, v, g = random(1000), random(1000), random(1000).abs(), random(1000)
    next_m, next_v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    next_p = p - 0.1 * next_m / (next_v.sqrt() + 1e-8)
    return torch.stack(kernel([p, m, v], g, 0.1)), torch.stack([next_p, next_m, next_v])


@check
def attention(kernel: Kernel) -> tuple[Any, Any]:
    qkv = random(3, 96, 48)
    q, k, v = qkv.chunk(3, dim=-1)
    return kernel(qkv), (q @ k.mT / 4).softmax(-1) @ v


@check
def cross_entropy(kernel: Kernel) -> tuple[Any, Any]:
    logits, targets = random(50, 300), integers(300, 50)
    return kernel(logits, targets), F.cross_entropy(logits, targets)


@check
def depthwise_conv(kernel: Kernel) -> tuple[Any, Any]:
    x, weight, bias = random(2, 6, 200), random(6, 4), random(6)
    return kernel(x, weight, bias), (x.unfold(2, 4, 1) * weight[:, None]).sum(-1) + bias[:, None]


@check
def device_sum(kernel: Kernel) -> tuple[Any, Any]:
    x = random(100_000).abs()
    return kernel(x), x.sum()


@check
def gelu(kernel: Kernel) -> tuple[Any, Any]:
    x = random(50_000, dtype=torch.bfloat16)
    return kernel(x), F.gelu(x.float())


@check
def half2_axpy(kernel: Kernel) -> tuple[Any, Any]:
    x, y = random(1000, dtype=torch.half), random(1000, dtype=torch.half)
    return kernel(x, y, 1.5), 1.5 * x.float() + y


@check
def histogram(kernel: Kernel) -> tuple[Any, Any]:
    x = integers(100, 20_000)
    return kernel(x), x.bincount()


@check
def layer_norm(kernel: Kernel) -> tuple[Any, Any]:
    x, weight, bias = random(8, 1000), random(1000), random(1000)
    return kernel(x, weight, bias, 1e-5), F.layer_norm(x, (1000,), weight, bias)


@check
def leaky_relu(kernel: Kernel) -> tuple[Any, Any]:
    x = random(1000)
    return kernel(x, 0.2), F.leaky_relu(x, 0.2)


@check
def max_pool(kernel: Kernel) -> tuple[Any, Any]:
    x = random(2, 3, 20, 31)
    return kernel(x, 3), F.max_pool2d(x, 3)


@check
def quantize(kernel: Kernel) -> tuple[Any, Any]:
    x = (integers(254, 8, 512) - 127).float()
    x[:, 0] = 127
    values, scales = kernel(x / 4)
    return values * scales[:, None], x / 4


@check
def rotary(kernel: Kernel) -> tuple[Any, Any]:
    x, angles = random(10, 64, dtype=torch.half), random(10, 32)
    a, b = x.float().chunk(2, dim=1)
    turned = [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()]
    return kernel(x, angles, False), torch.cat(turned, dim=1)


@check
def row_cumsum(kernel: Kernel) -> tuple[Any, Any]:
    x = integers(100, 7, 450).int()
    return kernel(x), x.cumsum(1)


@check
def scatter_rows(kernel: Kernel) -> tuple[Any, Any]:
    x, index = random(100, 40), integers(10, 100)
    return kernel(x, index, 10), x.new_zeros(10, 40).index_add(0, index, x)


@check
def swiglu(kernel: Kernel) -> tuple[Any, Any]:
    x = random(4, 5, 600, dtype=torch.bfloat16)
    gate, up = x.float().chunk(2, dim=-1)
    return kernel(x), F.silu(gate) * up


@check
def tensor_core_matmul(kernel: Kernel) -> tuple[Any, Any]:
    a, b = random(32, 64, dtype=torch.half), random(64, 48, dtype=torch.half)
    return kernel(a, b), a.double() @ b.double()


@check
def tiled_matmul(kernel: Kernel) -> tuple[Any, Any]:
    a, b = random(37, 50), random(50, 21)
    return kernel(a, b), a.double() @ b.double()


@check
def transpose(kernel: Kernel) -> tuple[Any, Any]:
    x = integers(1000, 70, 45)
    return kernel(x), x.T


@check
def warp_softmax(kernel: Kernel) -> tuple[Any, Any]:
    x = 3 * random(3, 4, 100)
    return kernel(x), x.softmax(-1)
