"""RMSNorm in one kernel, optionally fused with the residual addition before it."""

from typing import Optional

import torch

from ._ops import ops

__all__ = ["rms_norm"]


def rms_norm(
    x: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    residual: Optional[torch.Tensor] = None,
) -> torch.Tensor:
    """Normalises the last dimension of `x`, computing in float32. It has no backward pass.

    With `residual`, adds `x` to it in place and normalises the sum.
    """
    x = x.contiguous()
    out = torch.empty_like(x)
    ops.rms_norm(out, x, weight, residual, eps)
    return out
