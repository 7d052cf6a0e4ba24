"""Makes one call of `load_inline` for jit.py, in a process of its own, and writes what it took.

It reads a `Load` as JSON from its input, and is started in an empty folder.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import children_cpu_seconds

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Load:
    name: str  # Of the module and its one function.
    source: str
    torchkiln: bool = False
    binding_headers: str = ""
    options: dict[str, Any] = field(default_factory=dict)  # For load_inline.
    check: bool = False  # On the GPU, if there is one.


def link_tree(source: Path, target: Path, real_folders: list[str]) -> None:
    """Fills `target` with links, apart from the folders on one path."""
    target.mkdir(exist_ok=True)
    for entry in source.iterdir():
        if [entry.name] == real_folders[:1]:
            link_tree(entry, target / entry.name, real_folders[1:])
        elif not (target / entry.name).exists():
            (target / entry.name).symlink_to(entry)


def main() -> None:
    import torch
    from torch.utils import cpp_extension

    load = Load(**json.load(sys.stdin))
    if load.options.get("use_pch"):  # Torch would write the header's image into its installation.
        mirror = Path.cwd().parent / "torch"
        link_tree(Path(cpp_extension._TORCH_PATH), mirror, ["include", "torch"])
        cpp_extension._TORCH_PATH = str(mirror)
    signature = re.search(rf"^\S.* {load.name}\([^{{]*\)", load.source, re.MULTILINE)
    assert signature, f"no function is called {load.name}"
    result: dict[str, Any] = {"error": "", "checked": False}
    start, cpu = time.monotonic(), children_cpu_seconds()
    try:
        if load.torchkiln:
            sys.path.insert(0, str(ROOT / "python"))
            import torchkiln

            torchkiln.enable()
            os.environ["TORCHKILN_LAUNCHER_FLAGS"] = "-v"  # To hear of retries.
        module = cpp_extension.load_inline(
            load.name,
            f"{load.binding_headers}{signature[0]};",
            load.source,
            functions=[load.name],
            build_directory=str(Path.cwd()),
            verbose=True,
            **load.options,
        )
    except RuntimeError as error:
        result["error"] = str(error)
    result.update(wall_seconds=time.monotonic() - start, cpu_seconds=children_cpu_seconds() - cpu)
    if load.check and not result["error"] and torch.cuda.is_available():
        from jit_checks import verify

        try:
            verify(load.name, getattr(module, load.name))
            result["checked"] = True
        except (AssertionError, RuntimeError) as error:
            result["error"] = f"its results are wrong: {error}"
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
