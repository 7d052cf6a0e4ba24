"""Converts CUDA sources in the current folder to HIP with the hipify of the Torch in argv[1].

stdin lists paths, each ended by NUL and marked by its first letter: S for a source, C for a file
that may be converted when a source reaches it, and I for an include folder. stdout gets the path
and the new content of each file that changed, each ended by NUL.
"""

from __future__ import annotations

import contextlib
import glob
import importlib
import os
import sys
import types
from pathlib import Path
from typing import Any


def load_hipify(torch_root: str) -> Any:
    """hipify needs nothing else of Torch, which would take seconds to import."""
    package = types.ModuleType("hipify")
    package.__path__ = [os.path.join(torch_root, "utils", "hipify")]
    sys.modules["hipify"] = package
    hipify: Any = importlib.import_module("hipify.hipify_python")
    # The project's files keep their names, so diagnostics and relative includes stay true.
    rename = hipify.get_hip_file_path
    hipify.get_hip_file_path = lambda path, *args, **kwargs: (
        path if os.path.exists(path) else rename(path, *args, **kwargs)
    )
    return hipify


listed: dict[str, list[str]] = {"S": [], "C": [], "I": []}
for entry in os.fsdecode(sys.stdin.buffer.read()).split("\0")[:-1]:
    listed[entry[0]].append(os.path.abspath(entry[1:]))
before = {path: Path(path).read_bytes() for path in listed["S"] + listed["C"]}

with contextlib.redirect_stdout(sys.stderr):
    load_hipify(sys.argv[1]).hipify(
        project_directory=os.getcwd(),
        output_directory=os.getcwd(),
        includes=[glob.escape(path) for path in listed["C"]],
        header_include_dirs=listed["I"],
        extra_files=listed["S"],
        hipify_extra_files_only=True,
        is_pytorch_extension=True,
        hip_clang_launch=True,
        show_progress=False,
    )

for path, old in before.items():
    new = Path(path).read_bytes()
    if new != old:
        sys.stdout.buffer.write(os.fsencode(os.path.relpath(path)) + b"\0" + new + b"\0")
