"""Holds `torchkiln audit` to auditwheel, abi3audit, kernel-abi-check and cuobjdump on real wheels.

A difference passes only if it is shown to be the other tool's error.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import audit_wheels

HERE = Path(__file__).resolve().parent
POLICY = ["--manylinux=manylinux_2_28", "--python-abi=3.9", "--macos=11.0", "--policy-only"]
CUOBJDUMP_VERSIONS = ["13.2", "12.4"]
Json = dict[str, Any]
# Whether it passes, and what there is to say.
Differences = Iterator[tuple[bool, str]]


def cuobjdump(folder: Path, version: str = CUOBJDUMP_VERSIONS[0]) -> Path:
    prefix = folder / f"cuobjdump-{version}"
    if not prefix.exists():
        if not shutil.which("micromamba"):
            sys.exit("micromamba is not on PATH; it installs cuobjdump from conda-forge")
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, f"cuda-cuobjdump={version}"], check=True)
    return prefix / "bin" / "cuobjdump"


def closer_look(wheel: Path, file: str, folder: Path) -> tuple[list[str], str]:
    """cuobjdump's lists leave out the `f` suffix, and new releases reject some old cubins."""
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
        path = archive.extract(file, scratch)
        for version in CUOBJDUMP_VERSIONS:
            command = [str(cuobjdump(folder, version)), "--dump-resource-usage", path]
            result = subprocess.run(command, capture_output=True, text=True)
            found = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", result.stdout)
            if result.returncode == 0:
                images = {("sm_" if kind == "elf" else "compute_") + arch for kind, arch in found}
                return sorted(images), version
    return [], ""


def reference(wheel: Path, folder: Path) -> Json:
    """The other tools take minutes, so their answers are kept."""
    kept = folder / "answers" / f"{wheel.name}.json"
    if not kept.exists():
        python = audit_wheels.install_tools(folder) / "python"
        command = [python, HERE / "audit_reference.py", wheel, cuobjdump(folder)]
        answer = subprocess.check_output(command)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(answer)
    loaded: Json = json.loads(kept.read_bytes())
    return loaded


def flagged(report: Json, file: str, code: str) -> list[Json]:
    return [f for f in report["findings"] if f["file"] == file and f["code"] == code]


def symbols(report: Json, file: str, code: str) -> set[str]:
    return {name.split("@")[0] for f in flagged(report, file, code) for name in f["symbols"]}


def against_abi3audit(report: Json, theirs: Json) -> Differences:
    for facts in report["files"]:
        result = theirs.get(Path(facts["file"]).name)
        if result is None:
            continue
        ours = facts["python_abi"] or "3.2"
        if ours != "unstable":  # It never goes below the wheel's tag.
            ours = max(ours, result["baseline"], key=lambda text: int(text.split(".")[1]))
        if ours != (result["computed"] if result["is_abi3"] else "unstable"):
            yield False, f"abi3audit: {facts['file']} is {ours} here, {result} there"


def against_file_tools(report: Json, files: Json, wheel: Path, folder: Path) -> Differences:
    ours = {facts["file"]: facts for facts in report["files"]}
    if set(ours) != set(files):
        yield False, f"native files differ: {sorted(set(ours) ^ set(files))}"
        return
    vacuous = 0
    for file, theirs in files.items():
        images = sorted(image for image in ours[file]["gpu_images"] if not image.startswith("gfx"))
        if images != theirs["gpu_images"]:
            dumped, version = closer_look(wheel, file, folder)
            unlisted = " ".join(sorted(set(images) ^ set(theirs["gpu_images"])))
            verdict = (
                f"its {version} dump agrees with us" if dumped == images else f"dump: {dumped}"
            )
            yield dumped == images, f"cuobjdump's list differs on {unlisted} in {file}; {verdict}"
        if bool(flagged(report, file, "macos-version")) != theirs["macos-version"]:
            yield False, f"kernel-abi-check: the macOS version of {file}"
        for code in ("manylinux", "python-abi"):
            difference = symbols(report, file, code) ^ set(theirs[code])
            if difference and not theirs["has_symtab"] and not theirs[code]:
                vacuous += 1
            elif difference:
                yield False, f"kernel-abi-check: {code} of {file}: {sorted(difference)[:5]}"
    if vacuous:
        yield True, f"kernel-abi-check reads only .symtab, so passes {vacuous} stripped file(s)"


def compare(program: Path, wheel: Path, folder: Path) -> Differences:
    theirs = reference(wheel, folder)
    command = [str(program), "audit", str(wheel), "--json", "--python", sys.executable, *POLICY]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    if "auditwheel" in theirs and theirs["auditwheel"]["level"] != report["manylinux"]:
        yield False, f"auditwheel: {report['manylinux']} here, {theirs['auditwheel']} there"
    yield from against_abi3audit(report, theirs.get("abi3audit", {}))
    yield from against_file_tools(report, theirs["files"], wheel, folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="packages in audit_wheels.py; default: all")
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "torchkiln")
    parser.add_argument("--folder", type=Path, default=audit_wheels.FOLDER, help="for downloads")
    arguments = parser.parse_args()
    failures = 0
    for wheel in audit_wheels.fetch_wheels(arguments.folder, arguments.names):
        differences = list(compare(arguments.program, wheel, arguments.folder))
        passed = all(explained for explained, _ in differences)
        failures += not passed
        print(f"{'ok' if passed else 'FAILED':8}{wheel.name}", flush=True)
        for _, text in differences:
            print(f"          {text}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
