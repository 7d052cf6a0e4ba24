"""Compares torchsort's soft sort, with next to no smoothing, with torch.sort."""

import importlib

import torch

package = importlib.import_module("torchsort")
torch.manual_seed(0)

for device in ("cpu", "cuda"):
    x = torch.randn(9, 40, device=device, dtype=torch.float64, requires_grad=True)
    result, expected = package.soft_sort(x, regularization_strength=1e-3), x.sort().values
    torch.testing.assert_close(result, expected)
    weights = torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, weights) for y in (result, expected)))
print("torchsort agrees with Torch on cpu and cuda")
