"""Adjusts torch.utils.cpp_extension: its job count, its ninja, and its wait for a stale lock."""

from __future__ import annotations

import fcntl
import os
import signal
import sys
import time
from typing import Any

import _torchkiln_hooks


def remove_if_stale(path: str) -> bool:
    """False if the lock is in use, or if that cannot be told, as on a network file system.

    Torch's lock is a file that exists. Its owner also keeps it open, and that the kernel does know
    about: it grants a write lease only on a file that no other process has open.
    """
    opened = []
    try:
        # Those who wait take turns, so that none removes the lock that another has just made.
        opened.append(os.open(os.path.dirname(path) or ".", os.O_RDONLY))
        fcntl.flock(opened[0], fcntl.LOCK_EX)
        opened.append(os.open(path, os.O_RDONLY))
        # The kernel signals a lease's holder when the file is opened. SIGIO would end us.
        fcntl.fcntl(opened[1], fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(opened[1], fcntl.F_SETLEASE, fcntl.F_WRLCK)
        if not os.path.samestat(os.fstat(opened[1]), os.stat(path)):
            return False
        # An owner that is done closes the file just before it removes it.
        time.sleep(0.2)
        if not os.path.samestat(os.fstat(opened[1]), os.stat(path)):
            return False
        os.remove(path)
        return True
    except OSError:
        return False
    finally:
        for descriptor in opened:
            os.close(descriptor)


def take_over_stale_locks(cpp_extension: Any) -> None:
    baton: Any = getattr(cpp_extension, "FileBaton", None)
    if baton is None:
        return

    def try_acquire(self: Any) -> bool:
        """Waits here, so that the build falls to us if its owner dies meanwhile."""
        path = self.lock_file_path
        while not baton.try_acquire(self):
            while not remove_if_stale(path):
                if not os.path.exists(path):
                    return False
                time.sleep(self.wait_seconds)
            print(f"torchkiln: removed {path}, which a killed build had left", file=sys.stderr)
        return True

    cpp_extension.FileBaton = type("FileBaton", (baton,), {"try_acquire": try_acquire})


def open_job_count(cpp_extension: Any) -> None:
    """Scripts and recipes lower MAX_JOBS to save memory, which the engine does without idling."""
    jobs = os.environ.get("TORCHKILN_SHIM_JOBS")
    if jobs:
        cpp_extension._get_num_workers = lambda *_, **__: int(jobs)


def put_ninja_shim_first() -> None:
    folder = os.environ.get("TORCHKILN_SHIM_JIT")
    path = os.environ.get("PATH", os.defpath).split(":")
    if folder and path[0] != folder:
        os.environ["PATH"] = ":".join([folder, *(other for other in path if other != folder)])


def build_through_ninja_shim(cpp_extension: Any) -> None:
    """At each build, since programs put their own ninja on PATH just before they need it."""
    run_ninja_build = cpp_extension._run_ninja_build

    def run_through_shim(*args: Any, **options: Any) -> Any:
        put_ninja_shim_first()
        return run_ninja_build(*args, **options)

    cpp_extension._run_ninja_build = run_through_shim


def adjust(cpp_extension: Any) -> None:
    build_through_ninja_shim(cpp_extension)
    take_over_stale_locks(cpp_extension)
    open_job_count(cpp_extension)


def enable() -> None:
    """For a process that was not started under torchkiln."""
    put_ninja_shim_first()
    _torchkiln_hooks.adjust_on_import({"torch.utils.cpp_extension": __name__})
