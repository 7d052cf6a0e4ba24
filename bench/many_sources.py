"""Shows that the engine's own cost for each source does not grow with their number."""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from workloads import ROOT

TICKS = os.sysconf("SC_CLK_TCK")


def own_cpu_seconds(stat: str) -> float:
    """From a process's /proc/PID/stat, without its children's."""
    fields = stat.rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / TICKS


def measure(program: Path, count: int) -> str:
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        rules = ["rule cc", "  command = cc -c $in -o $out"]
        for n in range(count):
            (folder / f"{n}.c").write_text(f"int f{n}(void) {{ return {n}; }}\n")
            rules.append(f"build {n}.o: cc {n}.c")
        (folder / "build.ninja").write_text("\n".join(rules) + "\n")
        # The shell's parent is torchkiln, whose own figures leave out those of its children.
        script = "ninja -j16 >/dev/null && cat /proc/$PPID/stat && grep VmHWM /proc/$PPID/status"
        output = subprocess.run(
            [program, "run", "--", "sh", "-c", script],
            cwd=folder,
            env={**os.environ, "TORCHKILN_CACHE": str(folder / "cache")},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.splitlines()
    milliseconds = 1000 * own_cpu_seconds(output[0])
    kib = int(output[1].split()[1])
    return f"{count} sources: {milliseconds / count:.1f} ms of CPU and {kib / count:.0f} KiB each"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    program = parser.parse_args().program.resolve()
    for count in (200, 2000):
        print(measure(program, count), flush=True)


if __name__ == "__main__":
    main()
