"""Compares DeepSpeed's fused and CPU Adam with torch.optim.AdamW."""

import importlib

import torch

adam = importlib.import_module("deepspeed.ops.adam")
torch.manual_seed(0)

for device, optimizer in (("cuda", adam.FusedAdam), ("cpu", adam.DeepSpeedCPUAdam)):
    start, gradients = torch.randn(5000, device=device), torch.randn(5, 5000, device=device)
    results = []
    for kind in (optimizer, torch.optim.AdamW):
        weights = torch.nn.Parameter(start.clone())
        stepper = kind([weights], lr=0.01, weight_decay=0.1)
        for gradient in gradients:
            weights.grad = gradient.clone()
            stepper.step()
        results.append(weights.detach())
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
print("deepspeed agrees with Torch on cuda and cpu")
