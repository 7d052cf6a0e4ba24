"""Installs three real extensions from one requirements file, with pip and with torchkiln.

Then it changes Torch to another minor version, and has `torchkiln rebuild` mend them. philtorch
needs torchlpc, which needs numba. docs/environments.md has the figures.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import run, watch
from workloads import ROOT

UV = Path(sys.executable).with_name("uv")
TORCHES = ("2.11.0", "2.12.0")
EXTENSIONS = {"philtorch": "0.1", "torchlpc": "0.7.2", "torchsort": "0.1.10"}
# pip cannot build without isolation unless these are there, and with it would fetch another Torch.
BUILD_TOOLS = ["pip", "setuptools", "wheel", "ninja", "numpy", "setuptools-git-versioning<3"]
STEPS = ("prepare", "torchkiln", "pip", "rebuild")

# For pip: torchlpc compiles its GPU code only if it sees a card.
SEE_A_GPU = """
import sys
class Hook:
    def find_spec(name, path, target=None):
        if name == "torch.utils.cpp_extension":
            sys.modules["torch"].cuda.is_available = lambda: True
sys.meta_path.insert(0, Hook)
"""

# Each falls back to Python, or to the CPU, if a native module does not load.
CHECK = """
import philtorch, torch, torchlpc, torchsort.isotonic_cuda
assert philtorch.EXTENSION_LOADED and torchlpc.EXTENSION_LOADED
assert torch._C._dispatch_has_kernel_for_dispatch_key("torchlpc::lpc", "CUDA")
filtered = torchlpc.sample_wise_lpc(torch.ones(1, 3), torch.full((1, 3, 2), -1.0))
assert filtered.tolist() == [[1, 2, 4]], filtered
ranks = torchsort.soft_rank(torch.tensor([[80.0, 0.0, 50.0]]))
assert ranks.tolist() == [[3, 1, 2]], ranks
"""


class Trial:
    def __init__(self, folder: Path, program: Path, archs: str) -> None:
        self.folder, self.program = folder, program
        self.env = {"TORCHKILN_CACHE": str(folder / "store"), "TORCH_CUDA_ARCH_LIST": archs}
        self.env.update(PIP_NO_CACHE_DIR="1", PYTHONDONTWRITEBYTECODE="")

    def call(self, venv: str, *command: str | Path) -> tuple[float, str]:
        """As if that environment were active."""
        path = f"{self.folder / venv / 'bin'}:{os.environ['PATH']}"
        env = {**self.env, "VIRTUAL_ENV": str(self.folder / venv), "PATH": path}
        return run(command, env, self.folder)

    def time(self, venv: str, what: str, *command: str | Path) -> str:
        with watch() as usage:
            seconds, printed = self.call(venv, *command)
        self.call(venv, "python", "-c", CHECK)
        print(f"{what}: {seconds:.0f} s, {usage.cpu_seconds:.0f} s of CPU; all work", flush=True)
        return printed

    def install_torch(self, venv: str, version: str) -> None:
        self.call(venv, UV, "pip", "install", "--system-certs", f"torch=={version}", *BUILD_TOOLS)
        self.call(venv, "python", "-c", "import setuptools.build_meta, torch.utils.cpp_extension")

    def prepare(self) -> None:
        lines = [f"{name}=={version}\n" for name, version in EXTENSIONS.items()]
        (self.folder / "requirements.txt").write_text("".join(lines))
        for earlier in ("store", "dist"):
            shutil.rmtree(self.folder / earlier, ignore_errors=True)
        for venv in ("pip", "torchkiln"):
            self.call(venv, UV, "venv", "--clear", "--python", sys.executable, venv)
            self.install_torch(venv, TORCHES[0])

    def pip(self) -> None:
        (packages,) = self.folder.glob("pip/lib/*/site-packages")
        (packages / "sitecustomize.py").write_text(SEE_A_GPU)
        install = ["pip", "install", "--no-build-isolation", "-r", "requirements.txt"]
        self.time("pip", "pip install", *install)

    def torchkiln(self) -> None:
        build = ["build", "-r", "requirements.txt", "--install", "--json"]
        require_built(self.time("torchkiln", "torchkiln build", self.program, *build))

    def rebuild(self) -> None:
        self.install_torch("torchkiln", TORCHES[1])
        command = [str(self.program), "rebuild", "--json"]
        require_built(self.time("torchkiln", "torchkiln rebuild", *command))


def require_built(report: str) -> None:
    packages = json.loads(report)["packages"]
    built = {p["name"] for p in packages if p["status"] == "built" and p["installed"]}
    if built != set(EXTENSIONS):
        raise SystemExit(f"not all three were built and installed: {packages}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--arch", default="8.0;9.0;12.0")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--folder", type=Path, help="keep the environments, for the other steps")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        folder = (arguments.folder or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        trial = Trial(folder, arguments.program.resolve(), arguments.arch)
        for step in arguments.steps:
            getattr(trial, step)()


if __name__ == "__main__":
    main()
