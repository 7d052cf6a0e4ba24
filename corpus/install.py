"""Installs torchkiln with pip in each documented way, and builds the example with the result.

Part of `make corpus`. Each way compiles the program anew.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WAYS = ("wheel", "git", "folder")
GLIBC = re.compile(r"lib[cm]\.so\.6|libdl\.so\.2|libpthread\.so\.0|ld-linux.*")


def requirement(way: str) -> str:
    if way == "git":
        return f"git+{ROOT.as_uri()}"
    if way == "folder":
        return str(ROOT)
    wheels = ROOT / "build" / "wheel"
    shutil.rmtree(wheels, ignore_errors=True)
    subprocess.run(["make", "-C", ROOT, "dist", f"DIST=--output {wheels}"], check=True)
    return str(next(wheels.glob("torchkiln-*.whl")))


def check(way: str, folder: Path) -> None:
    scripts = folder / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)
    subprocess.run([scripts / "pip", "install", "-q", requirement(way)], check=True)

    dynamic = subprocess.check_output(["readelf", "-d", scripts / "torchkiln"], text=True)
    needed = re.findall(r"Shared library: \[(.*)\]", dynamic)
    if foreign := [name for name in needed if not GLIBC.fullmatch(name)]:
        raise SystemExit(f"{way}: the program needs {', '.join(foreign)}")

    shutil.copytree(ROOT / "examples" / "rmsnorm", folder / "rmsnorm")
    env = {**os.environ, "PATH": f"{scripts}:{os.environ['PATH']}"}
    env["TORCHKILN_CACHE"] = str(folder / "cache")
    build = ["torchkiln", "build", "rmsnorm", "--python", sys.executable, "--arch", "9.0"]
    subprocess.run(build, env=env, cwd=folder, check=True)
    print(f"ok      installed from the {way}, and built the example", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    for way in parser.parse_args().ways:
        with tempfile.TemporaryDirectory(prefix="install-") as folder:
            check(way, Path(folder))


if __name__ == "__main__":
    main()
