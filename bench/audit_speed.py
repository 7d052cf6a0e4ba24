"""Times `torchkiln audit` against `auditwheel show` on real Linux wheels."""

from __future__ import annotations

import argparse
import importlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "corpus"))
audit_wheels = importlib.import_module("audit_wheels")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str | Path], statuses: tuple[int, ...]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), cpu_seconds()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode not in statuses:
        sys.exit(f"{command} failed:\n{result.stderr}")
    return time.perf_counter() - wall, cpu_seconds() - cpu


def print_row(name: str, times: list[float]) -> None:
    theirs, their_cpu, ours, our_cpu = times
    cells = f"{theirs:.2f} | {ours:.3f} | {theirs / ours:.1f} | {their_cpu / our_cpu:.1f}"
    print(f"| {name} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="packages in corpus/audit_wheels.py; default: all")
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--folder", type=Path, default=audit_wheels.FOLDER, help="for downloads")
    arguments = parser.parse_args()
    auditwheel = audit_wheels.install_tools(arguments.folder) / "auditwheel"
    wheels = audit_wheels.fetch_wheels(arguments.folder, arguments.names)
    audit = [arguments.program, "audit", "--python", sys.executable]
    totals = [0.0] * 4
    with tempfile.TemporaryDirectory() as store:
        # The store keeps only the probes of Python and the driver, never an audit.
        os.environ["TORCHKILN_CACHE"] = store
        measure([*audit, wheels[0]], (0, 1))
        print("| Wheel | auditwheel, s | torchkiln, s | Ratio | Ratio of CPU time |")
        print("|---|---|---|---|---|")
        for wheel in (wheel for wheel in wheels if "linux" in wheel.name):
            with wheel.open("rb") as file:  # Both find it in the page cache.
                while file.read(1 << 24):
                    pass
            times = [*measure([auditwheel, "show", wheel], (0,)), *measure([*audit, wheel], (0, 1))]
            totals = [total + part for total, part in zip(totals, times)]
            name, version = wheel.name.split("-")[:2]
            print_row(f"{name} {version}{' aarch64' * ('aarch64' in wheel.name)}", times)
    print_row("All", totals)


if __name__ == "__main__":
    main()
