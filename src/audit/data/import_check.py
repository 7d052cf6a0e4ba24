"""Imports a build's output, and prints a JSON line for each thing that it tried.

Torch is imported once. Everything else happens in forks, since two modules of one package may be
unable to share a process, and a crash should name the module that crashed.
"""

from __future__ import annotations

import sys

if sys.path and sys.path[0] == "":
    del sys.path[0]

import argparse
import ctypes
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import json
import os
import signal
import tempfile
import traceback
import zipimport
from collections.abc import Callable
from pathlib import Path
from typing import Any

Outcome = dict[str, Any]


def load_by_path(name: str, path: str) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def load_module(name: str, path: str) -> None:
    ctypes.CDLL(path)
    try:
        load_by_path(name, path)
    except SystemError as error:
        # Libraries for torch.ops.load_library often have an entry point that returns nothing.
        if "without raising an exception" not in str(error):
            raise


def load_zipped(name: str, folder: Path) -> None:
    archive = str(folder / f"{name}.zip")
    spec = importlib.machinery.ModuleSpec(name, None, origin=f"{archive}/__init__.py")
    spec.submodule_search_locations = [str(folder), archive]
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    module.__file__ = spec.origin
    exec(zipimport.zipimporter(archive).get_code("__init__"), module.__dict__)


def load_variant(folder: Path) -> None:
    described = folder / "metadata.json"
    metadata = json.loads(described.read_bytes()) if described.exists() else {}
    # The loader would download other kernels, and refuses while a Python dependency is missing.
    needs_more = metadata.get("kernel-depends") or metadata.get("python-depends")
    if needs_more or importlib.util.find_spec("kernels") is None:
        if metadata.get("build-layout") == "zip":
            return load_zipped(metadata["id"], folder)
        entry = next(
            path for path in (folder, *folder.iterdir()) if (path / "__init__.py").exists()
        )
        return load_by_path(metadata.get("id", "_variant"), str(entry / "__init__.py"))
    load = importlib.import_module("kernels").get_local_kernel
    options = {"package_name": metadata.get("name", "").replace("-", "_"), "check_arch": False}
    accepted = inspect.signature(load).parameters
    load(folder, **{name: value for name, value in options.items() if name in accepted})


def mapped_files(root: str) -> list[str]:
    prefix = os.path.realpath(root) + "/"
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return sorted({line.partition(prefix)[2] for line in lines if prefix in line})


def is_dependency(name: str, root: str) -> bool:
    """Whether a missing module is another package's, which installing the output would bring."""
    top = name.partition(".")[0]
    ours = any(entry.partition(".")[0] == top for entry in os.listdir(root))
    return bool(top) and not ours and importlib.util.find_spec(top) is None


def outcome_of(action: Callable[[], object], root: str) -> Outcome:
    try:
        action()
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        shown = [frame for frame in frames if not frame.filename.startswith("<")][-3:]
        lines = traceback.format_list(shown) + traceback.format_exception_only(type(error), error)
        missing = error.name or "" if isinstance(error, ModuleNotFoundError) else ""
        return {"error": "".join(lines).strip(), "lacks": missing * is_dependency(missing, root)}
    return {"loaded": mapped_files(root)}


def in_fork(action: Callable[[], object], root: str) -> Outcome:
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile() as noise:
        child = os.fork()
        if child == 0:
            try:
                for stream in (1, 2):
                    os.dup2(noise.fileno(), stream)
                json.dump(outcome_of(action, root), answer)
                answer.flush()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        noise.seek(0)
        outcome: Outcome = json.loads(answer.read() or "{}")
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = noise.read()[-2000:].decode(errors="replace")
        return outcome or {"error": f"the interpreter died: {cause}\n{last_words}".strip()}


def check(name: str, root: str, *attempts: Callable[[], object]) -> None:
    """Passes if any attempt does; otherwise reports the first one's failure."""
    failures = []
    for attempt in attempts:
        outcome = in_fork(attempt, root)
        if "error" not in outcome:
            break
        failures.append(outcome)
    else:
        outcome = failures[0]
    text = json.dumps({"name": name, **outcome}, ensure_ascii=False)
    sys.stdout.buffer.write(f"\n@{text}\n".encode(errors="replace"))
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("root")
    parser.add_argument("--torch", action="store_true")
    parser.add_argument("--variant", action="store_true")
    for option in ("--stub", "--package", "--module", "--library"):
        parser.add_argument(option, action="append", default=[])
    arguments = parser.parse_args()
    root = arguments.root
    os.environ.update(HOME=os.getcwd(), TMPDIR=os.getcwd(), HF_HUB_OFFLINE="1")
    if arguments.torch:
        importlib.import_module("torch")
    for stub in arguments.stub:
        try:
            ctypes.CDLL(os.path.basename(stub))
        except OSError:
            ctypes.CDLL(stub)  # Its soname now answers for the driver's.
    if arguments.variant and importlib.util.find_spec("kernels") is not None:
        importlib.import_module("kernels")
    sys.dont_write_bytecode = True  # The output must stay as it is.
    if arguments.variant:
        check(os.path.basename(root), root, functools.partial(load_variant, Path(root)))
    else:
        sys.path.insert(0, root)
    for name in arguments.package:
        check(name, root, functools.partial(importlib.import_module, name))
    for file in arguments.module + arguments.library:
        path = os.path.join(root, file)
        name = ".".join([*Path(file).parts[:-1], Path(file).name.partition(".")[0]])
        attempts: list[Callable[[], object]] = [functools.partial(ctypes.CDLL, path)]
        if file in arguments.module:
            # Its package may have to prepare the ground, by loading a library or a base class.
            by_name = functools.partial(importlib.import_module, name)
            attempts = [functools.partial(load_module, name, path), by_name]
        check(file, root, *attempts)
    os._exit(0)  # Tearing Torch down takes a noticeable time.


main()
