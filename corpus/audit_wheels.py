"""The real wheels that the audit is measured on, and the tools that it is compared with."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "build" / "audit-corpus"
X86_64 = [f"manylinux_2_{minor}_x86_64" for minor in (28, 27, 24, 17)]
X86_64 += ["manylinux2014_x86_64", "manylinux1_x86_64"]
PLATFORMS = {
    "x86_64": X86_64,
    "aarch64": ["manylinux_2_28_aarch64"],
    "arm64": ["macosx_14_0_arm64"],
}
WHEELS = [
    ("bitsandbytes", "0.50.2", "x86_64"),
    ("cryptography", "51.0.1", "arm64"),
    ("cryptography", "51.0.1", "x86_64"),
    ("numpy", "2.4.6", "x86_64"),
    ("nvidia_cublas", "13.1.0.3", "x86_64"),
    ("nvidia_cuda_runtime", "13.0.96", "x86_64"),
    ("nvidia_curand", "10.4.0.35", "x86_64"),
    ("nvidia_nvjpeg", "13.3.2.43", "x86_64"),
    ("pillow", "13.0.0", "x86_64"),
    ("psutil", "7.2.2", "x86_64"),
    ("safetensors", "0.8.0", "arm64"),
    ("safetensors", "0.8.0", "x86_64"),
    ("torch", "2.11.0", "x86_64"),
    ("torchao", "0.18.0", "x86_64"),
    ("torchaudio", "2.11.0", "x86_64"),
    ("torchvision", "0.20.1", "x86_64"),
    ("torchvision", "0.23.0", "x86_64"),
    ("torchvision", "0.26.0", "aarch64"),
    ("torchvision", "0.26.0", "arm64"),
    ("torchvision", "0.26.0", "x86_64"),
    ("xformers", "0.0.33.post2", "x86_64"),
]
TOOLS = ["abi3audit==0.0.26", "auditwheel==6.8.2", "kernel-abi-check==0.14.1"]


def fetch_wheel(folder: Path, name: str, version: str, machine: str) -> Path:
    pattern = f"{name}-{version}-*_{machine}.whl"
    if not any(folder.glob(pattern)):
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", f"-d{folder}"]
        command += ["--only-binary=:all:", "--python-version=3.11", f"{name}=={version}"]
        subprocess.run(command + [f"--platform={tag}" for tag in PLATFORMS[machine]], check=True)
    return next(folder.glob(pattern))


def fetch_wheels(folder: Path, names: list[str]) -> list[Path]:
    """Those of `names`, or all: about 1.3 GB."""
    return [fetch_wheel(folder / "wheels", *row) for row in WHEELS if not names or row[0] in names]


def install_tools(folder: Path) -> Path:
    """Returns the bin folder of an environment that has them."""
    programs = folder / "tools" / "bin"
    if not (programs / "auditwheel").exists():
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "--quiet", *TOOLS], check=True)
    return programs
