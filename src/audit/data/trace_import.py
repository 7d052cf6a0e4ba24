"""Imports a module, and says where its package is, which native files it tried, and how it ended.

Facts are `name=value` fields that end with NUL, written at once so that they survive a crash.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from typing import Any

answers = os.dup(1)
os.dup2(2, 1)


def say(name: str, value: object) -> None:
    os.write(answers, os.fsencode(f"\0{name}={value}\0"))


def watch(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "ctypes.dlopen" and arguments[0]:
        say("tried", os.fsdecode(arguments[0]))
    elif event == "import" and arguments[1]:
        say("tried", arguments[1])


def place_of(name: str) -> str:
    spec = importlib.util.find_spec(name)
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return next((os.path.abspath(place) for place in places or [] if os.path.exists(place)), "")


def report_hidden_copy(name: str, folder_of_first: str | None) -> None:
    """Says where else the package is, if the first copy is in that folder, or in any for None."""
    sys.modules.pop(name, None)
    first = place_of(name)
    folder = os.path.dirname(first)
    if not first or folder_of_first not in (None, folder):
        return
    whole = sys.path[:]
    sys.path[:] = [entry for entry in whole if os.path.abspath(entry) != folder]
    second = place_of(name)
    sys.path[:] = whole
    if second and not os.path.samefile(first, second):
        say("hides", f"{first} hides {second}")


def report_failure(module: str, error: BaseException) -> None:
    say("error", "".join(traceback.format_exception_only(type(error), error)).strip())
    if isinstance(error, ModuleNotFoundError):
        say("lacks", error.name or "")
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(frame, line) for frame, line in frames if not frame.f_code.co_filename.startswith("<")]
    if own and own[-1][0].f_globals is not vars(importlib):
        say("context", f"raised at {own[-1][0].f_code.co_filename}:{own[-1][1]}")
    cause = error
    for _ in range(3):
        earlier = cause.__cause__ or cause.__context__
        if earlier is None:
            break
        cause = earlier
        say("context", "after " + traceback.format_exception_only(type(cause), cause)[-1].strip())
    names = [frame.f_globals.get("__name__") for frame, _ in own] + [getattr(error, "name", None)]
    top = module.partition(".")[0]
    report_hidden_copy(top, None)
    for name in sorted({name.partition(".")[0] for name in names if name} - {top}):
        report_hidden_copy(name, os.getcwd())


def main(module: str, *first: str) -> None:
    sys.addaudithook(watch)
    try:
        for name in first:
            importlib.import_module(name)
        spec = importlib.util.find_spec(module.partition(".")[0])
        if spec is not None:
            for place in spec.submodule_search_locations or [spec.origin or ""]:
                say("package", os.path.abspath(place))
        importlib.import_module(module)
        say("imported", module)
    except BaseException as error:
        report_failure(module, error)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


main(*sys.argv[1:])
