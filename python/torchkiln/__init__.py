"""Sends the JIT builds of a running process through torchkiln.

import torchkiln
torchkiln.enable()
module = torch.utils.cpp_extension.load_inline(...)
"""

from __future__ import annotations

import importlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys

__all__ = ["enable"]


def enable(
    *,
    jobs: int | None = None,
    memory: str | None = None,
    prune: bool = True,
    verify: bool = False,
    real_paths: bool = False,
) -> None:
    """From here on, JIT builds in this process and in those that it starts go through torchkiln.

    The arguments are the options -j, --memory, --no-prune, --verify and --real-paths. It may be
    called from any thread, before or after Torch is imported, and again with other arguments.
    Raises ValueError for a bad argument, and RuntimeError if torchkiln cannot be set up.
    """
    values = {"--jobs": jobs, "--memory": memory}
    switches = {"--no-prune": not prune, "--verify": verify, "--real-paths": real_paths}
    flags = [f"{name}={value}" for name, value in values.items() if value is not None]
    flags += [name for name, given in switches.items() if given]
    answer = subprocess.run(
        [_find_program(), "--enable", *flags],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if answer.returncode != 0:
        raise (ValueError if answer.returncode == 2 else RuntimeError)(answer.stderr.strip())
    setup = json.loads(answer.stdout)
    os.environ.update(setup["variables"])
    if setup["modules"] not in sys.path:
        sys.path.append(setup["modules"])
    importlib.import_module("_torchkiln_torch").enable()


def _find_program() -> str:
    """The one from our own wheel, whose folder a notebook's kernel often lacks on its PATH."""
    for distribution in importlib.metadata.distributions(name="torchkiln"):
        for file in distribution.files or []:
            path = os.path.normpath(str(file.locate()))
            if file.name == "torchkiln" and os.path.isfile(path):
                return path
    # `pip install --target` records a path that it has not kept.
    beside = os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin")
    program = shutil.which("torchkiln", path=beside) or shutil.which("torchkiln")
    if program is None:
        raise RuntimeError("the program torchkiln was not found; install it: pip install torchkiln")
    return program
