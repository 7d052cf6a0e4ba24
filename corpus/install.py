"""Installs torchkiln in each documented way, and builds the example with the result.

Part of `make corpus`. All this is done by a user without root, in a new Debian that has only a
compiler and Python: no CUDA, bubblewrap or library of ours. Making that Debian needs root.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = "ca-certificates,g++,python3-dev,python3-venv"
NOBODY = 65534
WAYS = {
    "wheel": "venv/bin/pip install -q /dist/torchkiln-*-manylinux_2_28_$(uname -m).whl",
    "archive": "tar xf /dist/torchkiln-*-$(uname -m).tar.gz -C venv --strip-components 1",
    "git": "venv/bin/pip install -q git+file://$HOME/torchkiln",
}
# Only these of this machine's settings reach the new one.
NETWORK_FILES = ("/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt")
VARIABLES = (
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "PIP_CERT",
    "PIP_INDEX_URL",
    "SSL_CERT_FILE",
    "https_proxy",
)

INSTALL_TORCH = """
python3 -m venv target
target/bin/pip install -q uv
target/bin/uv pip install -q --system-certs --python target -r torchkiln/requirements/nvcc.txt \\
  -c torchkiln/requirements/dev.txt torch numpy kernels
"""
BUILD_EXAMPLE = """
rm -rf .cache/torchkiln dist
venv/bin/torchkiln build torchkiln/examples/rmsnorm --python target/bin/python --arch 9.0 -o dist
target/bin/python -c "import torch, pathlib, kernels
kernels.get_local_kernel(pathlib.Path('dist'), backend='cuda').rms_norm"
"""


class Debian:
    def __init__(self, root: Path, dist: Path) -> None:
        self.root, self.dist = root, dist
        self.home = root / "home" / "user"

    def create(self) -> None:
        bootstrap = ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm"]
        subprocess.run([*bootstrap, self.root], check=True, stdout=subprocess.DEVNULL)
        self.root.chmod(0o755)
        for name in NETWORK_FILES:
            shutil.copyfile(name, self.root / name[1:])

    def add_checkout(self) -> None:
        shutil.rmtree(self.home / "torchkiln", ignore_errors=True)
        clone = ["git", "clone", "-q", "--no-local", str(ROOT), str(self.home / "torchkiln")]
        subprocess.run(clone, check=True)
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.home], check=True)

    def run(self, script: str, user: int = NOBODY) -> None:
        enter = ["bwrap", "--bind", str(self.root), "/", "--ro-bind", str(self.dist), "/dist"]
        enter += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"]
        enter += ["--chdir", "/home/user"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        env = {name: os.environ[name] for name in VARIABLES if name in os.environ}
        env.update(HOME="/home/user", PATH="/usr/bin" if user else "/usr/bin:/usr/sbin")
        if subprocess.run([*enter, *become, "bash", "-euc", script], env=env).returncode != 0:
            raise SystemExit(f"this failed:\n{script}")


def check(debian: Debian, way: str) -> None:
    if way == "git":
        debian.run("apt-get -qq install --no-install-recommends git >/dev/null", user=0)
    debian.run(f"python3 -m venv --clear venv; {WAYS[way]}")
    debian.run(BUILD_EXAMPLE)
    print(f"ok      installed from {way} without root, and built the example", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--dist", type=Path, default=ROOT / "dist", help="what `make dist` wrote")
    parser.add_argument("--folder", type=Path, help="keep the Debian here, for another run")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        os.execvp("sudo", ["sudo", "--preserve-env", sys.executable, *sys.argv])
    with tempfile.TemporaryDirectory(prefix="install-") as scratch:
        debian = Debian((arguments.folder or Path(scratch)).resolve(), arguments.dist.resolve())
        if not debian.home.exists():
            debian.create()
        debian.add_checkout()
        debian.run(INSTALL_TORCH)
        for way in arguments.ways:
            check(debian, way)


if __name__ == "__main__":
    main()
