"""Shows what thousands of CUDA sources on hundreds of cores cost torchkiln itself.

A Hub kernel asks for all its compiles at once. Here every compiler but nvcc's driver is a mock.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from many_sources import own_cpu_seconds
from workloads import ROOT

ARCHS = "7.5;8.0;8.6;8.9;9.0;12.0"
MOCKED = ("bin/cudafe++", "bin/ptxas", "bin/fatbinary", "nvvm/bin/cicc", "host/gcc", "host/g++")


def mock_toolkit(folder: Path, finished_log: Path) -> None:
    real = Path(shutil.which("nvcc") or sys.exit("this needs nvcc on PATH")).resolve().parents[1]
    for name in ("bin", "nvvm/bin", "host"):
        (folder / name).mkdir(parents=True)
    for entry in [*real.iterdir(), real / "nvvm" / "libdevice"]:
        if not (link := folder / entry.relative_to(real)).exists():
            link.symlink_to(entry)
    for name in ("nvcc", "nvcc.profile"):
        shutil.copy(real / "bin" / name, folder / "bin")
    build = ["g++", "-std=c++20", "-O1", "-static-libstdc++", "-static-libgcc"]
    build += [f'-DFINISHED_LOG="{finished_log}"', str(ROOT / "bench" / "mock_compiler.cpp")]
    subprocess.run([*build, "-o", folder / "mock"], check=True)
    for name in MOCKED:
        os.link(folder / "mock", folder / name)


def write_project(folder: Path, count: int) -> None:
    (folder / "torch-ext" / "many").mkdir(parents=True)
    (folder / "torch-ext" / "many" / "__init__.py").touch()
    (folder / "torch-ext" / "binding.cpp").write_text("int binding;\n")
    for n in range(count):
        (folder / f"{n}.cu").write_text(f"int source_{n};\n")
    (folder / "build.toml").write_text(
        '[general]\nname = "many"\nedition = 5\nversion = 1\nlicense = "MIT"\nbackends = ["cuda"]\n'
        '[torch]\nsrc = ["torch-ext/binding.cpp"]\n'
        f'[kernel.all]\nbackend = "cuda"\ndepends = []\nsrc = {[f"{n}.cu" for n in range(count)]}\n'
    )


@dataclass
class Look:
    finished: int
    cpu_seconds: float
    threads: int
    peak_kib: int


def look_at(pid: int, finished_log: Path) -> Look:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").open())
    return Look(
        finished_log.stat().st_size,
        own_cpu_seconds(Path(f"/proc/{pid}/stat").read_text()),
        int(status["Threads"]),
        int(status["VmHWM"].split()[0]),
    )


def measure(program: Path, count: int, sample: int, jobs: int) -> str:
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        finished_log = folder / "finished"
        finished_log.touch()
        mock_toolkit(folder / "cuda", finished_log)
        write_project(folder / "project", count)
        env = {
            **os.environ,
            "TORCHKILN_CACHE": str(folder / "cache"),
            "CUDA_HOME": str(folder / "cuda"),
            "PATH": f"{folder}/cuda/host:{folder}/cuda/bin:{os.environ['PATH']}",
        }
        command = [str(program), "build", "project", "--python", sys.executable, "--arch", ARCHS]
        looks: list[Look] = []
        with subprocess.Popen([*command, "-q", f"-j{jobs}"], cwd=folder, env=env) as build:
            try:
                while not looks or looks[-1].finished < min(sample, count):
                    if build.poll() is not None:
                        sys.exit("the build ended early")
                    looks.append(look_at(build.pid, finished_log))
                    time.sleep(0.2)
            finally:
                build.send_signal(signal.SIGINT)
    last, threads = looks[-1], max(look.threads for look in looks)
    # By then every source has been looked up, and the rest of the work comes in step with them.
    early = next(look for look in looks if look.finished >= last.finished / 4)
    each = (last.cpu_seconds - early.cpu_seconds) / (last.finished - early.finished)
    in_all = last.cpu_seconds + each * max(0, count - last.finished)
    return (
        f"{count} sources, {last.finished} finished: {threads} threads, "
        f"{last.peak_kib >> 10} MiB ({last.peak_kib / count:.0f} KiB each), "
        f"{1000 * in_all / count:.0f} ms of CPU each"
        + (" (estimated)" if last.finished < count else "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--sources", type=int, nargs="+", default=[5000, 50000])
    parser.add_argument("--sample", type=int, default=5000, help="stop once so many are finished")
    parser.add_argument("--jobs", type=int, default=512)
    given = parser.parse_args()
    for count in given.sources:
        print(measure(given.program.resolve(), count, given.sample, given.jobs), flush=True)


if __name__ == "__main__":
    main()
