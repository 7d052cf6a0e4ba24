"""Prints a line for each fault in the Python files named on stdin, which NULs separate."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from collections.abc import Iterator

REGISTRARS = {
    "custom_op",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
    "triton_op",
}


def callee(node: ast.expr) -> str:
    """The last part of the name that `node` calls, or "" if it is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", getattr(function, "id", "")))


def faults(path: str) -> Iterator[str]:
    try:
        with open(path, "rb") as file:
            module = ast.parse(file.read())
    except (SyntaxError, ValueError, OSError) as error:
        yield f"{path}:{getattr(error, 'lineno', None) or 1}: {getattr(error, 'msg', error)}"
        return
    for statement in module.body:
        for decorator in getattr(statement, "decorator_list", []):
            name = callee(decorator)
            if name not in REGISTRARS or not decorator.args:
                continue
            if callee(decorator.args[0]) != "add_op_namespace_prefix":
                yield (
                    f"{path}:{decorator.lineno}: this {name} registration does not use "
                    "`add_op_namespace_prefix`, so two versions of the kernel would collide"
                )


warnings.simplefilter("ignore")
for entry in sys.stdin.buffer.read().split(b"\0")[:-1]:
    for fault in faults(os.fsdecode(entry)):
        sys.stdout.buffer.write(os.fsencode(fault + "\n"))
