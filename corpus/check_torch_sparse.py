"""Compares torch-sparse's products and their gradients with dense ones."""

import importlib

import torch

package = importlib.import_module("torch_sparse")
torch.manual_seed(0)

for device in ("cpu", "cuda"):
    dense = torch.randn(70, 50, device=device, dtype=torch.float64)
    dense[torch.rand_like(dense) < 0.8] = 0
    other = torch.randn(50, 33, device=device, dtype=torch.float64, requires_grad=True)
    result, expected = package.SparseTensor.from_dense(dense) @ other, dense @ other
    torch.testing.assert_close(result, expected)
    weights = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, other, weights) for y in (result, expected))
    )
print("torch-sparse agrees with Torch on cpu and cuda")
