"""Tells build scripts of a GPU for each architecture in TORCHKILN_GPUS, whatever the machine has.

Scripts ask torch.cuda whether to build their kernels, and for what. Only the project's own code
and torch.utils.cpp_extension get these answers: Torch and other libraries would go on to use the
GPU. A process that is no build script is not touched at all.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

BUILD_HOOKS = ("build_wheel", "build_editable", "get_requires_for_build", "prepare_metadata_for")
# A common GPU of each architecture: its name, its multiprocessors and its GiB.
MODELS = {
    (7, 5): ("Tesla T4", 40, 16),
    (8, 0): ("NVIDIA A100", 108, 80),
    (8, 6): ("NVIDIA A10", 72, 24),
    (8, 9): ("NVIDIA L40S", 142, 48),
    (9, 0): ("NVIDIA H100", 132, 80),
    (10, 0): ("NVIDIA B200", 148, 180),
    (12, 0): ("NVIDIA GeForce RTX 5090", 170, 32),
}


def devices() -> list[SimpleNamespace]:
    """The oldest first, since the code for it runs on the most."""
    archs = re.findall(r"(\d+)\.(\d)", os.environ.get("TORCHKILN_GPUS", ""))
    found = []
    for major, minor in sorted({(int(major), int(minor)) for major, minor in archs}):
        name, processors, memory = MODELS.get((major, minor), (f"NVIDIA sm_{major}{minor}", 1, 16))
        sizes = {"multi_processor_count": processors, "total_memory": memory << 30, "warp_size": 32}
        found.append(SimpleNamespace(name=name, major=major, minor=minor, **sizes))
    return found


def in_build_script() -> bool:
    return "TORCHKILN_SHIM_IN_BUILD" in os.environ or any(
        os.path.basename(frame.f_code.co_filename) == "setup.py"
        or frame.f_code.co_name.startswith(BUILD_HOOKS)
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


def for_the_project(real: Callable[..., Any], answer: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def choose(*arguments: Any, **named: Any) -> Any:
        caller = sys._getframe(1)
        module = caller.f_globals.get("__name__", "")
        installed = re.search(r"/(site|dist)-packages/", caller.f_code.co_filename)
        library = installed or module.partition(".")[0] == "torch"
        ours = not library or module == "torch.utils.cpp_extension"
        return (answer if ours else real)(*arguments, **named)

    return choose


def adjust(cuda: Any) -> None:
    gpus = devices()
    if not gpus or not in_build_script():
        return

    def gpu(device: object = None) -> SimpleNamespace:
        """Takes 1, "cuda:1" and torch.device alike."""
        index = str(device).rpartition(":")[2]
        return gpus[int(index) if index.isdigit() else 0]

    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "device_count": lambda: len(gpus),
        "current_device": lambda: 0,
        "get_device_properties": gpu,
        "get_device_name": lambda device=None: gpu(device).name,
        "get_device_capability": lambda device=None: (gpu(device).major, gpu(device).minor),
        "is_bf16_supported": lambda including_emulation=True: gpu().major >= 8,
        # Torch's own list, which it gives only where it sees a GPU.
        "get_arch_list": lambda: (sys.modules["torch"]._C._cuda_getArchFlags() or "").split(),
    }
    for name, answer in answers.items():
        if hasattr(cuda, name):
            setattr(cuda, name, for_the_project(getattr(cuda, name), answer))
