"""Compares gsplat's covariances and spherical harmonics with their plain Torch versions."""

import importlib

import torch

package = importlib.import_module("gsplat")
plain = importlib.import_module("gsplat.cuda._torch_impl")
torch.manual_seed(0)

rotations, scales = torch.randn(500, 4, device="cuda"), 0.5 + torch.rand(500, 3, device="cuda")
torch.testing.assert_close(
    package.quat_scale_to_covar_preci(rotations, scales),
    plain._quat_scale_to_covar_preci(rotations, scales),
    rtol=1e-3,
    atol=1e-3,
)
directions, weights = torch.randn(500, 3, device="cuda"), torch.randn(500, 16, 3, device="cuda")
torch.testing.assert_close(
    package.spherical_harmonics(3, directions, weights),
    plain._spherical_harmonics(3, directions, weights),
    rtol=1e-3,
    atol=1e-3,
)
print("gsplat agrees with Torch on cuda")
