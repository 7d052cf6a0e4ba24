"""Times a command from the outside, together with everything that it starts."""

from __future__ import annotations

import os
import resource
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

PAGE = os.sysconf("SC_PAGE_SIZE")


@dataclass
class Usage:
    wall_seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0  # Summed over all processes at one moment.
    largest_process_bytes: int = 0


def resident_bytes(pid: int) -> list[int]:
    """Of each process under `pid`."""
    sizes: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in map(int, listing.read_text().split()):
                sizes += resident_bytes(child)
                sizes.append(int(Path(f"/proc/{child}/statm").read_text().split()[1]) * PAGE)
        except OSError:  # It has just ended.
            continue
    return sizes


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def watch() -> Iterator[Usage]:
    """Fills in the memory and CPU time of the children that run and end inside the block."""
    usage, done = Usage(), Event()

    def sample() -> None:
        while not done.wait(0.1):
            try:
                sizes = resident_bytes(os.getpid())
            except OSError:
                continue
            usage.peak_bytes = max(usage.peak_bytes, sum(sizes))
            usage.largest_process_bytes = max([usage.largest_process_bytes, *sizes])

    sampler = Thread(target=sample)
    before = children_cpu_seconds()
    sampler.start()
    try:
        yield usage
    finally:
        done.set()
        sampler.join()
        usage.cpu_seconds = children_cpu_seconds() - before


def run(command: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> tuple[float, str]:
    """Returns the wall time and the standard output of a command that must succeed."""
    start = time.monotonic()
    result = subprocess.run(
        command,
        env={**os.environ, **env},
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode != 0:
        raise SystemExit(f"{command} failed:\n{result.stdout[-4000:]}{result.stderr[-4000:]}")
    return time.monotonic() - start, result.stdout
