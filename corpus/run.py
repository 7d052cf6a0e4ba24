"""Builds real packages from their sdists and holds the results to account: `make corpus`.

Each must build with no fallback, pass --verify, and be reused when built again. Where there is a
GPU, its operators are then compared with plain Torch. Needs only the program and a Python with
Torch and setuptools.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PACKAGES = {"torch-scatter": "2.1.2", "torch-cluster": "1.6.3", "causal-conv1d": "1.7.0"}


class Failure(Exception):
    pass


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help=f"default: {' '.join(PACKAGES)}")
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "torchkiln")
    parser.add_argument("--sdists", type=Path, help="take the sdists from here, not the index")
    parser.add_argument("--arch", help="as for `torchkiln build`; default: this GPU's, else 9.0")
    parser.add_argument("--output", type=Path, default=HERE.parent / "build" / "corpus")
    parser.add_argument("--no-verify", action="store_true", help="skip the unpruned builds")
    arguments = parser.parse_args()
    for name in arguments.packages:
        if name not in PACKAGES:
            parser.error(f"{name} is not in the corpus, which has {', '.join(PACKAGES)}")
    return arguments


def gpu_arch() -> str | None:
    ask = "import torch; print(*torch.cuda.get_device_capability(), sep='.')"
    result = subprocess.run([sys.executable, "-c", ask], capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else None


def source_of(name: str, sdists: Path | None) -> str:
    if sdists is None:
        return f"{name}=={PACKAGES[name]}"
    wanted = f"{name}-{PACKAGES[name]}.tar.gz"
    for file in sdists.iterdir():
        if file.name.replace("_", "-") == wanted:
            return str(file)
    raise Failure(f"{sdists} has no {wanted}")


def build(command: list[str]) -> tuple[dict[str, Any], float]:
    start = time.monotonic()
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise Failure(f"the build ended with status {result.returncode}")
    return json.loads(result.stdout), time.monotonic() - start


def compare_with_torch(name: str, wheel: str, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    script = HERE / f"check_{name.replace('-', '_')}.py"
    result = subprocess.run([sys.executable, script], env={**os.environ, "PYTHONPATH": str(folder)})
    if result.returncode != 0:
        raise Failure("the comparison with Torch failed")


def try_package(name: str, arguments: argparse.Namespace, gpu: str | None) -> str:
    command = [str(arguments.program), "build", source_of(name, arguments.sdists), "--json"]
    command += ["--python", sys.executable, "--arch", arguments.arch or gpu or "9.0"]
    command += ["-o", str(arguments.output)] + ([] if arguments.no_verify else ["--verify"])
    report, seconds = build(command)
    if report["steps"]["fallback"] != 0:
        raise Failure(f"{report['steps']['fallback']} sources fell back to a plain compile")
    again, seconds_again = build(command)
    if again["steps"]["run"] != 0:
        raise Failure(f"an unchanged rebuild ran {again['steps']['run']} steps")
    if gpu:
        compare_with_torch(name, report["outputs"][0], arguments.output / name)
    return (
        f"{report['steps']['run']} steps in {seconds:.0f} s, no fallback, "
        f"{'not verified' if arguments.no_verify else 'verified'}, again in {seconds_again:.2f} s, "
        f"{'agrees with Torch on the GPU' if gpu else 'not run: no GPU'}"
    )


def main() -> int:
    arguments = parse_arguments()
    gpu = gpu_arch()
    failures = 0
    for name in arguments.packages or PACKAGES:
        try:
            print(f"ok      {name}: {try_package(name, arguments, gpu)}", flush=True)
        except (Failure, OSError) as failure:
            print(f"FAILED  {name}: {failure}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
