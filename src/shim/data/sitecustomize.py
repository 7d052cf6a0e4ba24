"""Loaded by every Python that a build starts, since this folder is first on PYTHONPATH.

It imports nothing heavy. It waits for two modules to be imported and adjusts them, then gives way
to the sitecustomize that it hides, if there is one.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A module, and ours whose adjust() is given it.
ADJUSTERS = {
    "distutils.command.build_ext": "_torchkiln_ahead",
    "setuptools._distutils.command.build_ext": "_torchkiln_ahead",
    "torch.utils.cpp_extension": "_torchkiln_torch",
}


class AdjustingFinder:
    """Finds modules as Python would, and adjusts them once they have run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in ADJUSTERS else None
        if spec is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adjust(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                import_module(ADJUSTERS[name]).adjust(module)

        loader.exec_module = execute_and_adjust
        return spec


def run_hidden_sitecustomize() -> None:
    # An outer torchkiln may have put a copy of this file on the path as well.
    others = [p for p in sys.path if not os.path.exists(os.path.join(p, "_torchkiln_ahead.py"))]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, AdjustingFinder())
run_hidden_sitecustomize()
