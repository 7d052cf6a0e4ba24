"""Compares some of mmcv's operators on the GPU with Torch and with their own CPU kernels."""

import importlib

import torch
import torch.nn.functional as F

ops = importlib.import_module("mmcv.ops")
torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False

x, weight = torch.randn(2, 4, 9, 9, device="cuda"), torch.randn(6, 4, 3, 3, device="cuda")
no_offset = torch.zeros(2, 18, 7, 7, device="cuda")
torch.testing.assert_close(
    ops.deform_conv2d(x, no_offset, weight), F.conv2d(x, weight), rtol=1e-4, atol=1e-4
)

corners = torch.rand(200, 2, device="cuda") * 6
boxes = torch.cat([corners, corners + 1 + torch.rand_like(corners)], dim=1)
scores = torch.rand(200, device="cuda")
torch.testing.assert_close(
    ops.nms(boxes, scores, 0.4)[1].cpu(), ops.nms(boxes.cpu(), scores.cpu(), 0.4)[1]
)

regions = F.pad(boxes, (1, 0))
torch.testing.assert_close(
    ops.roi_align(x, regions, 3).cpu(),
    ops.roi_align(x.cpu(), regions.cpu(), 3),
    rtol=1e-4,
    atol=1e-4,
)
print("mmcv agrees with Torch on cuda")
