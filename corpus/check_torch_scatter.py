"""Compares torch-scatter's reductions and their gradients with Tensor.scatter_reduce."""

import importlib
import itertools

import torch

package = importlib.import_module("torch_scatter")
GROUPS = 40
REDUCTIONS = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}


def check(device: str, dtype: torch.dtype, reduce: str) -> None:
    index = torch.randint(GROUPS, (900,), device=device).sort().values
    pointers = torch.searchsorted(index, torch.arange(GROUPS + 1, device=device))
    # All different and none zero, so that each minimum and maximum has one place.
    source = (1 + torch.randperm(900 * 7, device=device).view(900, 7)).to(dtype) / 900
    source.requires_grad_()
    expected = source.new_zeros(GROUPS, 7).scatter_reduce(
        0, index[:, None].expand_as(source), source, REDUCTIONS[reduce], include_self=False
    )
    weights = torch.randn_like(expected)
    for result in (
        package.scatter(source, index, dim=0, dim_size=GROUPS, reduce=reduce),
        package.segment_coo(source, index, dim_size=GROUPS, reduce=reduce),
        package.segment_csr(source, pointers, reduce=reduce),
    ):
        torch.testing.assert_close(result, expected)
        torch.testing.assert_close(
            torch.autograd.grad(result, source, weights),
            torch.autograd.grad(expected, source, weights, retain_graph=True),
        )
    values = expected.detach()
    torch.testing.assert_close(package.gather_coo(values, index), values[index])
    torch.testing.assert_close(package.gather_csr(values, pointers), values[index])


torch.manual_seed(0)
devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
for case in itertools.product(devices, [torch.float32, torch.float64], REDUCTIONS):
    check(*case)
print(f"torch-scatter agrees with Torch on {' and '.join(devices)}")
