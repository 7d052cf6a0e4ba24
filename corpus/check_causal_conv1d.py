"""Compares causal-conv1d's kernels and their gradients with torch.nn.functional.conv1d."""

from __future__ import annotations

import importlib
import itertools
import sys

import torch
import torch.nn.functional as F

package = importlib.import_module("causal_conv1d")
CHANNELS = 64
TOLERANCES = {torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def reference(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, activation: str | None
) -> torch.Tensor:
    padded = F.pad(x.double(), (weight.shape[1] - 1, 0))
    result = F.conv1d(padded, weight.double()[:, None], bias.double(), groups=CHANNELS)
    return (F.silu(result) if activation else result).to(x.dtype)


def check(dtype: torch.dtype, width: int, activation: str | None, channel_last: bool) -> None:
    x = torch.randn(2, CHANNELS, 152, device="cuda", dtype=dtype)
    if channel_last:
        x = x.transpose(1, 2).contiguous().transpose(1, 2)
    weight = torch.randn(CHANNELS, width, device="cuda")
    bias = torch.randn(CHANNELS, device="cuda")
    inputs = [tensor.requires_grad_() for tensor in (x, weight, bias)]

    def assert_close(result: object, expected: object) -> None:
        tolerance = TOLERANCES[dtype]
        torch.testing.assert_close(result, expected, rtol=tolerance, atol=tolerance)

    result = package.causal_conv1d_fn(x, weight, bias, activation=activation)
    expected = reference(x, weight, bias, activation)
    assert_close(result, expected)
    weights = torch.randn_like(result)
    assert_close(*(torch.autograd.grad(y, inputs, weights) for y in (result, expected)))

    with torch.no_grad():
        state = x[:, :, -width:-1].contiguous()
        last = x[:, :, -1].contiguous()
        step = package.causal_conv1d_update(last, state, weight, bias, activation)
        assert_close(step, expected[:, :, -1])


torch.manual_seed(0)
share, shares = map(int, sys.argv[1:] or "01")
cases = itertools.product(TOLERANCES, [2, 3, 4], [None, "silu"], [False, True])
for case in list(cases)[share::shares]:
    check(*case)
print("causal-conv1d agrees with Torch on cuda")
