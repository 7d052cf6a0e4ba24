"""Compares mamba-ssm's selective scan and its gradients with the recurrence in plain Torch.

It calls the extension itself, since the Python package needs several other compilers to import.
"""

from __future__ import annotations

import importlib
import sys

import torch
import torch.nn.functional as F

extension = importlib.import_module("selective_scan_cuda")
BATCH, CHANNELS, STATES = 2, 8, 16


def reference(inputs: list[torch.Tensor]) -> torch.Tensor:
    u, delta, a, b, c, d = (x.double() for x in inputs)
    delta = F.softplus(delta)
    state = u.new_zeros(BATCH, CHANNELS, STATES)
    outputs = []
    for t in range(u.shape[-1]):
        step = delta[..., t, None]
        state = state * torch.exp(step * a) + step * b[..., t] * u[..., t, None]
        outputs.append((state * c[..., t]).sum(-1))
    return (torch.stack(outputs, -1) + d[:, None] * u).to(inputs[0].dtype)


def check(dtype: torch.dtype, length: int, tolerance: float) -> None:
    u, delta = torch.randn(2, BATCH, CHANNELS, length, device="cuda", dtype=dtype)
    b, c = torch.randn(2, BATCH, 1, STATES, length, device="cuda", dtype=dtype)
    a = -0.5 - torch.rand(CHANNELS, STATES, device="cuda")
    inputs = [x.clone().requires_grad_() for x in (u, delta, a, b, c, torch.randn_like(a[:, 0]))]
    expected = reference(inputs)
    weights = torch.randn_like(expected)
    result, states = extension.fwd(*inputs, None, None, True)
    gradients = extension.bwd(*inputs, None, None, weights, states, None, None, True, False)
    wanted = [expected, *torch.autograd.grad(expected, inputs, weights)]
    for got, want in zip([result, *gradients[:6]], wanted, strict=True):
        scale = tolerance * want.abs().max().item()
        torch.testing.assert_close(got, want, rtol=tolerance, atol=scale)


torch.manual_seed(0)
share, shares = map(int, sys.argv[1:] or "01")
for case in [(torch.float32, 128, 1e-3), (torch.float16, 300, 1e-2)][share::shares]:
    check(*case)
print("mamba-ssm agrees with Torch on cuda")
