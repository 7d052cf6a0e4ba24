"""The tools that torchkiln is compared with: no cache, ccache and sccache."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PEERS = ("plain", "ccache", "sccache")


def install_caches(prefix: Path) -> None:
    if not (prefix / "bin" / "ccache").exists():
        if shutil.which("micromamba") is None:
            raise SystemExit("ccache comes from conda-forge: install micromamba first")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix)]
        subprocess.run([*create, "--channel", "conda-forge", "ccache>=4.14"], check=True)
    if not (prefix / "bin" / "sccache").exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--ignore-installed"]
        subprocess.run([*install, "--prefix", str(prefix), "sccache>=0.16"], check=True)


class Peer:
    """One tool, with a cache of its own in `folder`."""

    def __init__(self, name: str, prefix: Path, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.launcher = [] if name == "plain" else [str(prefix / "bin" / name)]
        self.env = {
            "CCACHE_DIR": str(folder / "cache"),
            "CCACHE_BASEDIR": str(folder.parent),
            "CCACHE_NOHASHDIR": "1",
            "SCCACHE_DIR": str(folder / "cache"),
            "SCCACHE_BASEDIRS": str(folder.parent),
            "SCCACHE_SERVER_UDS": str(folder / "socket"),
        }

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Runs sccache's server as our child, so that its work is counted."""
        if self.name != "sccache":
            yield
            return
        socket = Path(self.env["SCCACHE_SERVER_UDS"])
        socket.unlink(missing_ok=True)
        env = {**os.environ, **self.env}
        foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
        with subprocess.Popen(self.launcher, env={**env, **foreground}) as server:
            try:
                while not socket.exists() and server.poll() is None:
                    time.sleep(0.01)
                yield
            finally:
                subprocess.run([*self.launcher, "--stop-server"], env=env, capture_output=True)

    def stand_in_for_compilers(self, archs: list[str]) -> dict[str, str]:
        """The variables under which a setup.py compiles through this tool, for exactly `archs`."""
        nvcc = shutil.which("nvcc")
        if nvcc is None:
            raise SystemExit("plain pip needs nvcc on PATH")
        toolkit, home = Path(nvcc).resolve().parents[1], self.folder / "cuda"
        if not home.exists():
            (home / "bin").mkdir(parents=True)
            for entry in toolkit.iterdir():
                if entry.name != "bin":
                    (home / entry.name).symlink_to(entry)
        numbers = [arch.replace(".", "") for arch in archs]
        targets = " ".join(f"-gencode=arch=compute_{n},code=sm_{n}" for n in numbers)
        # Some packages hard-code their targets, and would otherwise do more work than torchkiln.
        script(
            home / "bin" / "nvcc",
            "kept=()\n"
            "while (($#)); do\n"
            '  case $1 in -gencode) shift ;; -gencode=*) ;; *) kept+=("$1") ;; esac\n'
            "  shift\n"
            "done\n"
            f'exec {shlex.join([*self.launcher, nvcc])} "${{kept[@]}}" {targets}',
        )
        # nvcc's own host compiler must not come through the cache a second time.
        variables = {"CUDA_HOME": str(home), "TORCH_CUDA_ARCH_LIST": ";".join(archs)}
        if self.launcher:
            wrapper = self.folder / "g++"
            script(wrapper, f'exec {shlex.join([*self.launcher, "g++"])} "$@"')
            variables["CXX"] = str(wrapper)
        return variables


def script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
