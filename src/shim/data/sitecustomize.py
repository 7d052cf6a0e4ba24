"""Loaded by every Python that a build starts, since this folder is first on PYTHONPATH.

It imports nothing heavy. It waits for a few modules to be imported and adjusts them, then gives way
to the sitecustomize that it hides, if there is one.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

import _torchkiln_hooks


def run_hidden_sitecustomize() -> None:
    # An outer torchkiln may have put a copy of this file on the path as well.
    others = [p for p in sys.path if not os.path.exists(os.path.join(p, "_torchkiln_ahead.py"))]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


_torchkiln_hooks.adjust_on_import(
    {
        "distutils.command.build_ext": "_torchkiln_ahead",
        "setuptools._distutils.command.build_ext": "_torchkiln_ahead",
        "torch.cuda": "_torchkiln_gpus",
        "torch.utils.cpp_extension": "_torchkiln_torch",
    }
)
run_hidden_sitecustomize()
