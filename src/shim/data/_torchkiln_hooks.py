"""Has modules adjusted once they are imported. It imports nothing heavy itself."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A module, and ours whose adjust() is given it.
adjusters: dict[str, str] = {}


def adjust_once(module: ModuleType) -> None:
    """Takes no lock, which a fork could leave held: setdefault picks one of several threads."""
    mine = object()
    if vars(module).setdefault("_torchkiln_adjusted", mine) is mine:
        import_module(adjusters[module.__name__]).adjust(module)


class AdjustingFinder:
    """Finds modules as Python would, and adjusts them once they have run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in adjusters else None
        if spec is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adjust(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                vars(module).pop("_torchkiln_adjusted", None)  # From before a reload.
                adjust_once(module)

        loader.exec_module = execute_and_adjust
        return spec


def adjust_on_import(more: dict[str, str]) -> None:
    """Those that are imported already are adjusted now."""
    adjusters.update(more)
    for name in more:
        if name in sys.modules:
            adjust_once(import_module(name))  # It waits for a thread that is importing it.


sys.meta_path.insert(0, AdjustingFinder())
