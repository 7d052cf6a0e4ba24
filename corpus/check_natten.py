"""Compares NATTEN's fused neighbourhood attention with Torch's attention under a mask."""

import importlib

import torch
import torch.nn.functional as F

package = importlib.import_module("natten")
LENGTH, WINDOW = 96, 7
torch.manual_seed(0)

places = torch.arange(LENGTH, device="cuda")
first = (places - WINDOW // 2).clamp(0, LENGTH - WINDOW)[:, None]
mask = (places >= first) & (places < first + WINDOW)
inputs = torch.randn(3, 2, LENGTH, 4, 32, device="cuda", dtype=torch.float16)
query, key, value = inputs.transpose(2, 3).float()
expected = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
result = package.na1d(*inputs, kernel_size=WINDOW, backend="cutlass-fna")
torch.testing.assert_close(result.float(), expected.transpose(1, 2), rtol=1e-2, atol=1e-2)
print("natten agrees with Torch on cuda")
