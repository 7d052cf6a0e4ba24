"""Calls a PEP 517 backend in the current folder: build_wheel.py REPLY_FILE < request.

The reply is JSON. It has "wheel", a file beside it, or "missing", requirements to install before
the next try; and "notes" for the user.

pip runs a setup.py two or three times, and each run imports Torch. Here it runs once.
"""

from __future__ import annotations

import atexit
import configparser
import email
import functools
import importlib
import json
import os
import platform
import re
import site
import sys
import sysconfig
import traceback
import zipfile
from typing import Any, NoReturn

from kiln_requirements import installed, packaging, try_pip_last, unmet

sys.path.pop(0)  # The project must not see this folder.
REPLY_FILE = sys.argv.pop()
REQUEST = json.load(sys.stdin)
KIND = "editable" if os.environ.pop("TORCHKILN_EDITABLE", "") else "wheel"
NOTES: list[str] = []
REPLIED = 3  # The status of a forked process that has answered for us.


def leave(status: int) -> NoReturn:
    """Skips taking the interpreter apart, which is slow once Torch is loaded."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def reply(status: int = 0, **fields: Any) -> NoReturn:
    with open(REPLY_FILE, "w") as file:
        json.dump({"notes": NOTES, **fields}, file)
    leave(status)


def require(texts: list[str], status: int = 0) -> None:
    missing = unmet(texts, NOTES) if REQUEST["check_requirements"] else []
    if missing:
        reply(status, missing=missing)


def require_python(wanted: Any) -> None:
    """pip would refuse the wheel."""
    specifiers = packaging("specifiers") if wanted and REQUEST["check_requirements"] else None
    version = platform.python_version().rstrip("+")
    if specifiers and not specifiers.SpecifierSet(str(wanted)).contains(version, prereleases=True):
        sys.exit(f"the project requires Python {wanted}, and this is {version}; see --python")


def python_of_wheel(path: str) -> str | None:
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return email.message_from_bytes(wheel.read(name))["Requires-Python"]
    return None


def follow_pth_files() -> None:
    """The layers of build requirements are on PYTHONPATH, where Python reads no .pth file."""
    for layer in filter(None, os.environ.pop("TORCHKILN_LAYERS", "").split(":")):
        before = list(sys.path)
        site.addsitedir(layer)
        added = [folder for folder in sys.path if folder not in before]
        sys.path[:] = added + before
        os.environ["PYTHONPATH"] = ":".join([os.environ["PYTHONPATH"], *added])


def link_without_pythons_folders() -> None:
    """conda's and pyenv's Pythons put their lib/ on the link line, and on the search path.

    That path would stay in the wheel, and conda's C++ library would hide the compiler's own.
    """
    variables = sysconfig.get_config_vars()
    for name in ("LDSHARED", "LDCXXSHARED", "LDFLAGS"):
        if isinstance(flags := variables.get(name), str):
            variables[name] = re.sub(r"(?<!\S)-(L|B ?|Wl,-rpath(-link)?[,=])/\S*", "", flags)


def load_backend() -> Any:
    sys.path[:0] = [os.path.abspath(folder) for folder in REQUEST["backend_path"]]
    module, _, attributes = REQUEST["backend"].partition(":")
    names = filter(None, attributes.split("."))
    return functools.reduce(getattr, names, importlib.import_module(module))


def requirement_lines(value: Any) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else map(str, value or [])
    return [text for text in (line.partition("#")[0].strip() for line in lines) if text]


def require_for_setuptools() -> None:
    """Learns setup_requires when the one run of setup.py gets to setup()."""
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.read("setup.cfg", encoding="utf-8-sig")
    texts = requirement_lines(config.get("options", "setup_requires", fallback=""))
    if len(texts) == 1 and "==" not in texts[0].partition(";")[2]:
        texts = [text for text in texts[0].split(";") if text.strip()]
    found = installed("setuptools")
    if found and tuple(int(part) for part in found.version.split(".")[:2]) < (70, 1):
        texts.append("wheel")  # Where bdist_wheel used to live.
    require(texts)
    setuptools: Any = importlib.import_module("setuptools")
    setup = setuptools.setup

    def require_and_set_up(**attributes: Any) -> Any:
        require_python(attributes.get("python_requires"))
        require(requirement_lines(attributes.get("setup_requires")))
        return setup(**attributes)

    setuptools.setup = require_and_set_up


def leave_wheel_uncompressed() -> None:
    """torchkiln writes the wheel again anyway, and compresses it faster and on every core."""
    config = os.path.join(os.path.dirname(REPLY_FILE), "setuptools.cfg")
    with open(config, "w") as file:
        file.write("[bdist_wheel]\ncompression = stored\n")
    os.environ.setdefault("DIST_EXTRA_CONFIG", config)


def require_for_other_backend(settings: Any) -> None:
    """Asks in a forked process, since each hook may count on a fresh one."""
    pid = os.fork()
    if pid == 0:
        try:
            hook = getattr(load_backend(), f"get_requires_for_build_{KIND}", None)
            require(REQUEST["requires"] + list(hook(settings) if hook else []), REPLIED)
        except BaseException:
            traceback.print_exc()
            leave(1)
        leave(0)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status != 0:
        leave(0 if status == REPLIED else 1)


def main() -> None:
    settings = REQUEST["config_settings"] or None
    try_pip_last()
    if REQUEST.get("for_other_machines"):
        link_without_pythons_folders()
    follow_pth_files()
    require_python(REQUEST["requires_python"])
    require(REQUEST["requires"])
    if REQUEST["backend"].startswith("setuptools.build_meta"):
        require_for_setuptools()
        leave_wheel_uncompressed()
    elif REQUEST["check_requirements"]:
        require_for_other_backend(settings)
    try:
        wheel = getattr(load_backend(), f"build_{KIND}")(os.path.dirname(REPLY_FILE), settings)
    except ModuleNotFoundError as error:
        if error.name == "pkg_resources":  # setuptools 82 removed it.
            require(["setuptools<82"])
        raise
    require_python(python_of_wheel(os.path.join(os.path.dirname(REPLY_FILE), wheel)))
    atexit._run_exitfuncs()
    reply(wheel=wheel)


main()
