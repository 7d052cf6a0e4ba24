"""Compares flash-attn's forward, backward, variable-length and KV-cache kernels with Torch."""

from __future__ import annotations

import importlib
import sys
import time

import torch
import torch.nn.functional as F

package = importlib.import_module("flash_attn")
HEADS, WIDTH = 4, 64


def random(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, HEADS, WIDTH, device="cuda", dtype=torch.float16)


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    q, k, v = (x.double().transpose(-2, -3) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(-2, -3).half()


def assert_close(result: object, expected: object) -> None:
    torch.testing.assert_close(result, expected, rtol=1e-2, atol=1e-2)


def check_training() -> None:
    inputs = [random(2, 256).requires_grad_() for _ in range(3)]
    weights = random(2, 256)
    expected = reference(inputs[0], inputs[1], inputs[2], causal=False)
    start = time.monotonic()
    result = package.flash_attn_func(*inputs)
    middle = time.monotonic()
    gradients = torch.autograd.grad(result, inputs, weights)
    print(f"first forward {middle - start:.1f} s, first backward {time.monotonic() - middle:.1f} s")
    assert_close(result, expected)
    assert_close(gradients, torch.autograd.grad(expected, inputs, weights))


def check_variable_length() -> None:
    lengths = [70, 130]
    q, k, v = (random(sum(lengths)) for _ in range(3))
    starts = torch.tensor([0, 70, 200], device="cuda", dtype=torch.int32)
    result = package.flash_attn_varlen_func(q, k, v, starts, starts, 130, 130, causal=True)
    pieces = zip(q.split(lengths), k.split(lengths), v.split(lengths), strict=True)
    assert_close(result, torch.cat([reference(*piece, causal=True) for piece in pieces]))


def check_kv_cache() -> None:
    keys, values = random(2, 1024), random(2, 1024)
    q, k, v = (random(2, 1) for _ in range(3))
    result = package.flash_attn_with_kvcache(q, keys, values, k, v, cache_seqlens=700)
    assert_close(keys[:, 700:701], k)
    assert_close(result, reference(q, keys[:, :701], values[:, :701], causal=False))


torch.manual_seed(0)
share, shares = map(int, sys.argv[1:] or "01")
for check in [check_training, check_variable_length, check_kv_cache][share::shares]:
    check()
print("flash-attn agrees with Torch on cuda")
