"""The CPU time of `--kernels on-demand` against plain pip's compiles: part of `make bench`.

Plain flash-attn takes hours for each architecture, so its figure is an estimate: a sample of its
sources is compiled with the commands that its setup.py gives, and scaled by their number.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import BUILD_FROM_SOURCE, ROOT, download_sdist

# The forward and the backward pass for one head size. The split kernels, a third of the sources,
# take longer than these.
FLASH_SAMPLE = r"flash_(fwd|bwd)_hdim64_fp16_sm80\.cu"


@dataclass
class Workload:
    package: str
    archs: list[str]
    sample: str = ""  # A pattern for the CUDA sources to compile plainly; empty for all.


WORKLOADS = {
    "flash-attn": Workload("flash-attn", ["9.0"], FLASH_SAMPLE),
    "flash-attn-4": Workload("flash-attn", ["8.0", "9.0", "10.0", "12.0"], FLASH_SAMPLE),
    "causal-conv1d": Workload("causal-conv1d", ["8.0", "9.0", "12.0"]),
    "mamba-ssm": Workload("mamba-ssm", ["9.0"]),
}


@dataclass
class Finished:
    wall_seconds: float
    cpu_seconds: float
    out: str
    err: str


def timed(command: list[Any], env: dict[str, str], cwd: Path) -> Finished:
    """Runs a command that must succeed. Others may run beside it."""
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(
            command, env={**os.environ, **env}, cwd=cwd, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        seconds = time.monotonic() - start
        result = Finished(seconds, usage.ru_utime + usage.ru_stime, out.read(), err.read())
    if status != 0:
        raise RuntimeError(f"{command} failed:\n{result.out[-3000:]}{result.err[-3000:]}")
    return result


def build(
    program: Path, sdist: Path, archs: list[str], folder: Path, kernels: str = "on-demand"
) -> tuple[Finished, dict[str, Any]]:
    """With the store and the output in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [program, "build", sdist, "--json", "-v", "--python", sys.executable]
    command += ["--arch", ";".join(archs), "--kernels", kernels, "-o", "dist"]
    finished = timed(command, {"TORCHKILN_CACHE": str(folder / "store")}, folder)
    return finished, json.loads(finished.out)


def plain_commands(sdist: Path, archs: list[str], folder: Path) -> tuple[Path, list[str]]:
    """The folder and the shell commands with which pip would compile it, for exactly `archs`."""
    with tarfile.open(sdist) as archive:
        archive.extractall(folder / "source", filter="data")
    ninja = shutil.which("ninja", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    (folder / "ninja").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec {ninja} --version\n'
        f"(pwd; {ninja} -t commands) >{folder}/commands\nexit 1\n"
    )
    (folder / "ninja").chmod(0o755)
    subprocess.run(
        [sys.executable, "setup.py", "build_ext"],
        cwd=next((folder / "source").iterdir()),
        env={**os.environ, **BUILD_FROM_SOURCE, "PATH": f"{folder}:{os.environ['PATH']}"},
        capture_output=True,
    )
    cwd, *commands = (folder / "commands").read_text().splitlines()
    numbers = [arch.replace(".", "") for arch in archs]
    targets = "".join(f" -gencode=arch=compute_{n},code=sm_{n}" for n in numbers)
    for command in commands:
        Path(command.split(" -o ")[1].split()[0]).parent.mkdir(parents=True, exist_ok=True)
    return Path(cwd), [
        re.sub(r" -gencode[= ]\S+", "", command) + targets if ".cu " in command else command
        for command in commands
    ]


def plain_cpu_seconds(
    workload: Workload, sdist: Path, folder: Path, jobs: int, nvcc_options: str = ""
) -> float:
    cwd, commands = plain_commands(sdist, workload.archs, folder)
    cuda = [command for command in commands if ".cu " in command]
    sample = [
        f"{command} {nvcc_options}" for command in cuda if re.search(workload.sample, command)
    ]
    chosen = sample + [command for command in commands if command not in cuda]
    with ThreadPoolExecutor(jobs) as pool:
        seconds = list(
            pool.map(lambda line: timed(["sh", "-c", line], {}, cwd).cpu_seconds, chosen)
        )
    return sum(seconds[: len(sample)]) * len(cuda) / len(sample) + sum(seconds[len(sample) :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    tools = ["torchkiln", "plain"]
    parser.add_argument("--tools", nargs="+", choices=tools, default=tools)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--sdists", type=Path, default=ROOT / "build" / "bench" / "sdists")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        sdist = download_sdist(arguments.sdists.resolve(), workload.package)
        line, ours = f"{workload.package} for {';'.join(workload.archs)}:", 0.0
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            if "torchkiln" in arguments.tools:
                finished, report = build(
                    arguments.program.resolve(), sdist, workload.archs, Path(folder, "ours")
                )
                ours = finished.cpu_seconds
                line += f" on demand {ours:.0f} CPU s, {finished.wall_seconds:.0f} s of wall time,"
                line += f" {Path(report['outputs'][0]).stat().st_size / 1e6:.1f} MB,"
                line += f" {report['kernels']}, {report['steps']};"
            if "plain" in arguments.tools:
                plain = plain_cpu_seconds(workload, sdist, Path(folder), arguments.jobs)
                line += f" plain {plain:.0f} CPU s{' (estimated)' if workload.sample else ''}"
                line += f", {plain / ours:.1f} times as much" if ours else ""
        print(line, flush=True)


if __name__ == "__main__":
    main()
