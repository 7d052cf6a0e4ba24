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
        say("error", "".join(traceback.format_exception_only(type(error), error)).strip())
        if isinstance(error, ModuleNotFoundError):
            say("lacks", error.name or "")
    os._exit(0)


main(*sys.argv[1:])
