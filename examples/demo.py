"""Builds the RMSNorm example, loads it as the Hub's client does and compares it with Torch."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import kernels
import torch

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = os.environ.get("TORCHKILN_PROGRAM", str(ROOT / "build" / "torchkiln"))


def build(*options: str) -> None:
    arguments = ["build", "examples/rmsnorm", *options]
    print(f"\n$ torchkiln {shlex.join(arguments)}", flush=True)
    result = subprocess.run([PROGRAM, *arguments, "--python", sys.executable], cwd=ROOT)
    if result.returncode != 0:
        sys.exit(result.returncode)


def compare(device: str) -> None:
    kernel = kernels.get_local_kernel(ROOT / "dist", backend=device)
    torch.manual_seed(0)
    print(f"\nThe kernel beside torch.nn.functional.rms_norm, on {device}:")
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        x = torch.randn(64, 4096, device=device, dtype=dtype)
        weight = torch.randn(4096, device=device, dtype=dtype)
        ours = kernel.rms_norm(x, weight, eps=1e-6)
        theirs = torch.nn.functional.rms_norm(x.float(), (4096,), weight.float(), 1e-6).to(dtype)
        torch.testing.assert_close(ours, theirs)
        print(f"  {dtype!s:15} matches; largest difference {(ours - theirs).abs().max():.1e}")


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        print("There is no GPU here: the CUDA variant is built and loaded, and the CPU one is run.")
        build("--backend", "cuda", "--arch", "9.0")
    build("--backend", device)
    print("\nOnce more, with nothing changed:", end="")
    build("--backend", device)
    compare(device)


if __name__ == "__main__":
    main()
