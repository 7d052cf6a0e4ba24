"""Describes this interpreter and its Torch, a `name=value` line for each fact.

Importing Torch takes seconds and its files say all that is needed, so it is only located.
"""

from __future__ import annotations

import sys

if sys.path and sys.path[0] == "":
    del sys.path[0]  # A torch/ or os.py in the current folder is not part of the environment.

import importlib.util
import mmap
import os
import re
import site
import sysconfig


def say(name: str, value: object) -> None:
    sys.stdout.buffer.write(os.fsencode(f"\n{name}={value}\n"))


def identify(path: str) -> None:
    """Makes a file part of the environment's stamp."""
    say("watch", path)
    if os.path.exists(path):
        status = os.stat(path)
        say("identity", f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns}")


def search(path: str, pattern: bytes) -> str:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            found = re.search(pattern, data)
            return found.group(1).decode() if found else ""
    except (OSError, ValueError):
        return ""


def describe_python() -> None:
    tag = f"{sys.version_info[0]}{sys.version_info[1]}"
    say("executable", sys.executable)
    say("version", ".".join(map(str, sys.version_info[:3])))
    say("prefix", sys.prefix)
    say("base_prefix", sys.base_prefix)
    say("site_packages", sysconfig.get_path("platlib"))
    say("include_dir", sysconfig.get_path("include"))
    say("library_dir", sysconfig.get_config_var("LIBDIR") or "")
    say("extension_suffix", sysconfig.get_config_var("EXT_SUFFIX"))
    say("python_tag", f"cp{tag}")
    say("abi_tag", f"cp{tag}{sys.abiflags}")
    say("platform_tag", re.sub(r"[-.]", "_", sysconfig.get_platform()))
    say("machine", os.uname().machine)
    try:
        say("glibc", (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2])
    except (OSError, ValueError):
        say("glibc", "")
    identify(sys.executable)
    identify(os.path.join(sys.prefix, "pyvenv.cfg"))
    say("watch", site.getusersitepackages())
    say("watch", sysconfig.get_path("platlib"))


def describe_path() -> None:
    for folder in sys.path:
        say("sys_path", folder)
        say("watch", folder)
        readable = os.path.isdir(folder) and os.access(folder, os.R_OK)
        for name in sorted(os.listdir(folder)) if readable else []:
            if name.endswith((".dist-info", ".egg-info")):
                say("distribution", name)
            if name.endswith((".dist-info", ".egg-info", ".pth")):
                identify(os.path.join(folder, name))


def describe_torch(root: str) -> None:
    version, libc10 = f"{root}/version.py", f"{root}/lib/libc10.so"
    say("torch_root", root)
    for path in (version, libc10, f"{root}/lib/libtorch_cpu.so"):
        identify(path)
    facts = {
        name: search(version, rb"(?m)^" + name.encode() + rb"\b[^=\n]*= *['\"]([^'\"]+)")
        for name in ("__version__", "cuda", "hip", "xpu")
    }
    for name, value in facts.items():
        say("torch_" + name.strip("_"), value)
    # c10::Error's constructor takes a std::string, which the two ABIs mangle differently.
    old_abi = search(libc10, rb"(_ZN3c105ErrorC[12]ENS_14SourceLocationESs)\0")
    say("torch_cxx11_abi", int(not old_abi))
    # What torch.cuda.get_arch_list() returns is a string constant in this library.
    bindings = f"{root}/lib/libtorch_python.so"
    if facts["cuda"]:
        one = rb"(?:sm|compute)_\d+[af]?"
        say("torch_archs", search(bindings, rb"(sm_(?<=\0sm_)\d+[af]?(?: " + one + rb")*)\0"))
    elif facts["hip"]:
        say("torch_archs", search(bindings, rb"(gfx(?<=\0gfx)\w+(?:[ ;]gfx[\w:+-]+)+)\0"))


describe_python()
describe_path()
spec = importlib.util.find_spec("torch")
if spec is not None and spec.origin is not None:
    describe_torch(os.path.dirname(spec.origin))
