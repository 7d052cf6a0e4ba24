"""Tells torchkiln early which compiles a setup.py is going to ask for.

setuptools builds extensions one after another, and without ninja their sources too. Building them
side by side instead is not safe: extensions often compile one source, with different flags, to the
same object path. So the build runs as written, while a forked copy of the process rehearses it:
there, each compile is announced instead of run, each link is skipped, and anything else that would
change a file or start a program ends the rehearsal of that extension. torchkiln compiles what was
announced into its cache, where the real calls find it.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

PROGRAM = "TORCHKILN_SHIM_PROGRAM"
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Prefixes of audit events: https://docs.python.org/3/library/audit_events.html
SIDE_EFFECTS = (
    *("os.ch", "os.exec", "os.fork", "os.kill", "os.link", "os.mk", "os.posix_spawn", "os.re"),
    *("os.rmdir", "os.setxattr", "os.spawn", "os.symlink", "os.system", "os.truncate", "os.utime"),
    *("shutil.", "socket.", "subprocess.", "tempfile."),
)


def imported_cpp_extension() -> Any:
    """None if the script does not use it."""
    return sys.modules.get("torch.utils.cpp_extension")


class Rehearsal:
    """Lives in the forked process only, and so never undoes what it patches."""

    def __init__(self, command: Any) -> None:
        self.command = command
        self.guarded = True
        sys.addaudithook(self.guard)
        compiler = command.compiler
        compiler.spawn = compiler.call = lambda argv, **_: self.announce(argv, os.getcwd())
        compiler.mkpath = lambda *_, **__: None
        compiler.link = self.skip_the_rest
        self.torch = imported_cpp_extension()
        if self.torch is not None:
            self.write_and_run_ninja = self.torch._write_ninja_file_and_compile_objects
            self.torch._write_ninja_file_and_compile_objects = self.announce_ninja_build
            self.torch.verify_ninja_availability = lambda: None
            self.torch.get_compiler_abi_compatibility_and_version = lambda _: None

    def guard(self, event: str, args: tuple[Any, ...]) -> None:
        writes = event == "open" and args[2] & WRITING
        if self.guarded and (writes or event.startswith(SIDE_EFFECTS)):
            self.skip_the_rest()

    def skip_the_rest(self, *_: Any, **__: Any) -> None:
        raise SystemExit  # Passes through a script's `except Exception`.

    @contextlib.contextmanager
    def unguarded(self) -> Iterator[None]:
        before, self.guarded = self.guarded, False
        try:
            yield
        finally:
            self.guarded = before

    def announce(self, argv: list[Any], cwd: str) -> None:
        with self.unguarded():
            shim = shutil.which(argv[0])
            if shim is not None and "-c" in argv:
                subprocess.run([os.environ[PROGRAM], "--run-ahead", shim, *argv[1:]], cwd=cwd)

    def announce_ninja_build(self, *, build_directory: str, **options: Any) -> None:
        def announce_commands(folder: str, *_: Any, **__: Any) -> None:
            listing = subprocess.check_output(["ninja", "-t", "commands"], cwd=folder)
            for line in os.fsdecode(listing).splitlines():
                self.announce(shlex.split(line), build_directory)

        with self.unguarded(), tempfile.TemporaryDirectory() as folder:
            os.makedirs(build_directory, exist_ok=True)  # As Torch is about to.
            self.torch._run_ninja_build = announce_commands
            self.write_and_run_ninja(build_directory=folder, **options)

    def run(self) -> None:
        for extension in self.command.extensions:
            with contextlib.suppress(BaseException):
                self.command.build_extension(extension)


def default_arch_list(command: Any) -> str:
    """What Torch makes of this machine's GPUs, which a forked process may not ask about."""
    torch = imported_cpp_extension()
    sources = [str(source) for extension in command.extensions for source in extension.sources]
    if torch is None or not any(source.endswith(".cu") for source in sources):
        return ""
    try:
        flags = " ".join(torch._get_cuda_arch_flags())
    except Exception:  # The real build reports it, if it comes to ask.
        return ""
    codes = re.findall(r"code=(sm|compute)_(\d+)(\d\w?)", flags)
    return ";".join(f"{a}.{b}{'+PTX' if kind == 'compute' else ''}" for kind, a, b in codes)


def start_rehearsal(command: Any) -> int:
    archs = os.environ.get("TORCH_CUDA_ARCH_LIST") or default_arch_list(command)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of threads: a copy that hangs holds nothing up.
        pid = os.fork()
    if pid != 0:
        return pid
    try:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        if archs:
            os.environ["TORCH_CUDA_ARCH_LIST"] = archs
        sys.dont_write_bytecode = True
        Rehearsal(command).run()
    finally:
        os._exit(0)


def adjust(module: Any) -> None:
    build_extensions = module.build_ext.build_extensions

    def rehearse_and_build(command: Any) -> None:
        command.check_extensions_list(command.extensions)
        # Within one extension, ninja leaves no core idle.
        by_ninja = getattr(command, "use_ninja", False)
        turns = sum(1 if by_ninja else len(e.sources) for e in command.extensions)
        if PROGRAM not in os.environ or turns < 2:
            build_extensions(command)
            return
        pid = start_rehearsal(command)
        try:
            build_extensions(command)
        finally:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    module.build_ext.build_extensions = rehearse_and_build
