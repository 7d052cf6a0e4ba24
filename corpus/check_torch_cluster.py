"""Compares torch-cluster's operators with brute force in Torch."""

import importlib

import torch

importlib.import_module("torch_cluster")
ops = torch.ops.torch_cluster


def pairs(edges: torch.Tensor) -> set[tuple[int, int]]:
    return {(row, column) for row, column in edges.t().tolist()}


def check_neighbours(x: torch.Tensor, y: torch.Tensor) -> None:
    distance = torch.cdist(y, x)
    closest = torch.zeros_like(distance).scatter(1, distance.topk(5, largest=False).indices, 1)
    assert pairs(ops.knn(x, y, None, None, 5, False, 1)) == pairs(closest.nonzero().t())
    within = (distance < 0.2).nonzero().t()
    assert pairs(ops.radius(x, y, None, None, 0.2, len(x), 1)) == pairs(within)
    if x.is_cuda:  # It has no CPU kernel.
        ends = [torch.tensor([0, len(points)], device=x.device) for points in (y, x)]
        assert ops.nearest(y, x, *ends).tolist() == distance.argmin(1).tolist()


def check_sampling(x: torch.Tensor) -> None:
    distance = torch.cdist(x, x)
    farthest = [0]
    while len(farthest) < len(x) // 4:
        farthest.append(int(distance[farthest].amin(0).argmax()))
    ends = torch.tensor([0, len(x)], device=x.device)
    assert ops.fps(x, ends, x.new_tensor(0.25), False).tolist() == farthest

    cells = (x / 0.25).long()
    voxels = ops.grid(x, x.new_full((3,), 0.25), x.new_zeros(3), x.new_full((3,), 0.999))
    assert voxels.tolist() == (cells[:, 0] + 4 * cells[:, 1] + 16 * cells[:, 2]).tolist()


def check_ring(device: str, size: int = 64) -> None:
    nodes = torch.arange(size, device=device)
    rows = 2 * torch.arange(size + 1, device=device)
    columns = torch.stack([nodes - 1, nodes + 1], 1).flatten() % size
    walks = ops.random_walk(rows, columns, nodes, 8, 1.0, 1.0)[0]
    assert set((walks.diff() % size).flatten().tolist()) == {1, size - 1}
    clusters = ops.graclus(rows, columns, None)
    assert set(((clusters - nodes) % size).tolist()) <= {0, 1, size - 1}
    assert clusters.bincount().max() == 2


torch.manual_seed(0)
devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
for device in devices:
    points = torch.rand(480, 3, dtype=torch.float64, device=device)
    check_neighbours(points[:400], points[400:])
    check_sampling(points)
    check_ring(device)
print(f"torch-cluster agrees with Torch on {' and '.join(devices)}")
