"""Which GPU this machine has."""

from __future__ import annotations

import subprocess
import sys


def gpu_arch() -> str | None:
    ask = "import torch; print(*torch.cuda.get_device_capability(), sep='.')"
    result = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else None
