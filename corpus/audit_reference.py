"""Prints as JSON what the other tools say of one wheel. Runs in the environment that has them."""

from __future__ import annotations

import importlib
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

MAGICS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def auditwheel(wheel: Path) -> dict[str, str]:
    """The level by symbol versions, of the wheel's own files and with what it would graft."""
    analysis = importlib.import_module("auditwheel.wheel_abi")
    machine = importlib.import_module("auditwheel.wheeltools").get_wheel_architecture(wheel.name)
    libc = importlib.import_module("auditwheel.libc").Libc.GLIBC
    data = analysis.get_wheel_elfdata(libc, machine, wheel, frozenset(), None)
    level = data.policies.versioned_symbols_policy(data.versioned_symbols).name
    return {"level": level.removesuffix(f"_{machine.value}")}


def abi3audit(wheel: Path) -> dict[str, Any]:
    command = [str(Path(sys.executable).with_name("abi3audit")), "--report", str(wheel)]
    report = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
    return {entry["name"]: entry["result"] for entry in report["specs"][str(wheel)]["wheel"]}


def kernel_abi_check(path: Path, macho: bool) -> dict[str, Any]:
    """Violations of the Hub's default limits."""
    file = importlib.import_module("kernel_abi_check").ObjectFile(path)
    return {
        "python-abi": sorted({violation.name for violation in file.check_python_abi("3.9")}),
        "manylinux": [] if macho else [v.name for v in file.check_manylinux("manylinux_2_28")],
        "macos-version": macho and bool(file.check_macos("11.0")),
        "has_symtab": macho or b".symtab" in subprocess.check_output(["readelf", "-SW", path]),
    }


def cuobjdump(program: str, path: Path) -> list[str]:
    text = subprocess.run([program, "-lelf", "-lptx", path], capture_output=True, text=True).stdout
    found = re.findall(r"\.sm_(\d+[af]?)\.(cubin|ptx)$", text, re.MULTILINE)
    return sorted({("sm_" if kind == "cubin" else "compute_") + arch for arch, kind in found})


def main(wheel: Path, cuobjdump_program: str) -> None:
    answer: dict[str, Any] = {"files": {}}
    if "linux" in wheel.name:
        answer["auditwheel"] = auditwheel(wheel)
    if "-abi3-" in wheel.name:
        answer["abi3audit"] = abi3audit(wheel)
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                magic = member.read(4)
            if magic not in MAGICS:
                continue
            with tempfile.TemporaryDirectory() as folder:
                path = Path(archive.extract(name, folder))
                facts = answer["files"][name] = kernel_abi_check(path, macho=magic != MAGICS[0])
                facts["gpu_images"] = cuobjdump(cuobjdump_program, path)
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
