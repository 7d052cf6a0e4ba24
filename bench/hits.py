"""Shows what cache hits cost: how long one takes on a busy machine, and how often a header is read.

The second part needs strace.
"""

from __future__ import annotations

import argparse
import collections
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import ROOT

# Under `run`: fills every core with compiles that miss, and then times calls that hit.
HITS_BESIDE_MISSES = """
import os, subprocess, time
def call(name): return subprocess.Popen(["g++", "-O2", "-c", f"{name}.cpp", "-o", f"{name}.o"])
assert call("hit").wait() == 0
misses = [call(f"miss{n}") for n in range(4 * len(os.sched_getaffinity(0)))]
time.sleep(2.5)
for _ in range(20):
    start = time.monotonic()
    assert call("hit").wait() == 0
    print(time.monotonic() - start)
assert sum(miss.poll() is None for miss in misses) >= len(misses) / 2, "the cores were not busy"
for miss in misses: miss.terminate()
"""
SLOW_SOURCE = """#include <regex>
bool Matches%d(const char* text) { return std::regex_match(text, std::regex("a*")); }
"""


def time_hits(program: Path, folder: Path) -> str:
    (folder / "hit.cpp").write_text("#include <iostream>\nvoid Greet() { std::cout << 1; }\n")
    for n in range(4 * len(os.sched_getaffinity(0))):
        (folder / f"miss{n}.cpp").write_text(SLOW_SOURCE % n)
    printed = subprocess.check_output(
        [program, "run", "-q", "--", sys.executable, "-c", HITS_BESIDE_MISSES],
        cwd=folder,
        env={**os.environ, "TORCHKILN_CACHE": str(folder / "cache")},
    )
    times = [1000 * float(line) for line in printed.split()]
    return f"a hit, every core busy: {statistics.median(times):.0f} ms, {max(times):.0f} at most"


def write_project(folder: Path, sources: int, headers: int) -> None:
    """A Hub kernel whose sources ninja can also build."""
    (folder / "torch-ext" / "many").mkdir(parents=True)
    (folder / "torch-ext" / "many" / "__init__.py").touch()
    (folder / "torch-ext" / "binding.cpp").write_text(
        '#include "registration.h"\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n'
    )
    shared = folder.parent / "include"
    shared.mkdir()
    for n in range(headers):
        (shared / f"header{n}.h").write_text(f"#define MACRO_{n}\n")
    (shared / "all.h").write_text("".join(f'#include "header{n}.h"\n' for n in range(headers)))
    names = [f"{n}.cpp" for n in range(sources)]
    for n, name in enumerate(names):
        (folder / name).write_text(f"#include <all.h>\nint source_{n};\n")
    (folder / "build.toml").write_text(
        '[general]\nname = "many"\nedition = 5\nversion = 1\nlicense = "MIT"\nbackends = ["cpu"]\n'
        '[torch]\nsrc = ["torch-ext/binding.cpp"]\n'
        f'[kernel.all]\nbackend = "cpu"\ndepends = []\nsrc = {names}\ncxx-flags = ["-I{shared}"]\n'
    )
    (folder / "build.ninja").write_text(
        f"rule cxx\n  command = g++ -I{shared} -c $in -o $out\n"
        + "".join(f"build {name}.o: cxx {name}\n" for name in names)
    )


def calls_for_headers(
    command: list[str | Path], folder: Path, env: dict[str, str]
) -> dict[str, int]:
    """Builds twice. Gives, by system call, the most that the second build made for any header."""
    time.sleep(2.1)  # The hash of a younger file is not remembered.
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    for made in folder.glob("*.o"):
        made.unlink()
    log = folder.parent / "calls"
    strace: list[str | Path] = ["strace", "-f", "--seccomp-bpf", "-e", "trace=%file", "-o", log]
    subprocess.run([*strace, *command], cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    calls = re.findall(r'^\d+ +(\w+)\(.*"[^"]*/(header\d+)\.h"', log.read_text(), re.MULTILINE)
    most: dict[str, int] = {}
    for (call, _), count in collections.Counter(calls).items():
        most[call] = max(most.get(call, 0), count)
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--sources", type=int, default=500)
    parser.add_argument("--headers", type=int, default=3000)
    given = parser.parse_args()
    program = given.program.resolve()
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        print(time_hits(program, folder), flush=True)
        write_project(folder / "project", given.sources, given.headers)
        env = {**os.environ, "TORCHKILN_CACHE": str(folder / "cache")}
        commands: dict[str, list[str | Path]] = {
            "build": [program, "build", ".", "-q", "--python", sys.executable, "--ops-id", "bench"],
            "run -- ninja": [program, "run", "-q", "--", "ninja"],
        }
        for label, command in commands.items():
            calls = calls_for_headers(command, folder / "project", env)
            print(f"{label}, {given.sources} sources, warm: for each header {calls}", flush=True)


if __name__ == "__main__":
    main()
