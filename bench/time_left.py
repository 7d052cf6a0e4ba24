"""Shows how true the progress line's time left is, in a cold build that has history."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import watch
from workloads import ARCHS, ROOT, Project, Setup

UNIT_SECONDS = {"h": 3600, "min": 60, "s": 1}


def build(project: Project) -> tuple[float, list[tuple[float, float]]]:
    """The build's time, and for each progress line when it came and the seconds that it gave."""
    command: list[str | Path] = [project.setup.program, "build", project.source]
    command += ["--python", sys.executable, "--arch", ";".join(project.archs)]
    command += ["-o", project.output, f"-j{project.setup.jobs}"]
    env = {**os.environ, "TORCHKILN_CACHE": str(project.folder / "cache")}
    start, lines = time.monotonic(), []
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            if left := re.search(r"about (.*) left", line):
                parts = re.findall(r"([\d.]+) (h|min|s)", left[1])
                seconds = sum(float(number) * UNIT_SECONDS[unit] for number, unit in parts)
                lines.append((time.monotonic() - start, seconds))
    if process.returncode != 0:
        sys.exit("the build failed")
    return time.monotonic() - start, lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--sdists", type=Path, default=ROOT / "build" / "bench" / "sdists")
    parser.add_argument("--archs", nargs="+", default=ARCHS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    setup = Setup(given.program.resolve(), given.jobs, given.archs, given.sdists.resolve())
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        project = Project(setup, "torch-scatter", Path(folder))
        with watch() as usage:
            total, _ = build(project)
        print(f"with no history: {total:.0f} s, {usage.cpu_seconds:.0f} s of CPU", flush=True)
        for results in ("blob-1", "step-1", "manifest-1"):
            shutil.rmtree(project.folder / "cache" / results)
        shutil.rmtree(project.output)
        total, lines = build(project)
    for at, given_left in lines:
        if at >= total / 4:
            error = given_left / (total - at) - 1
            print(f"{at / total:4.0%}: {given_left:.0f} s for {total - at:.0f} s, {error:+.0%}")


if __name__ == "__main__":
    main()
