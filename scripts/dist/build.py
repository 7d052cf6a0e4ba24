"""`make dist`: a manylinux_2_28 wheel and a plain archive of torchkiln, each checked."""

from __future__ import annotations

import argparse
import gzip
import io
import os
import platform
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GLIBC_PARTS = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")
NEWEST_GLIBC = (2, 28)
EPOCH = int(os.environ.get("SOURCE_DATE_EPOCH", 315532800))


def build_wheel(arch: str, libraries: str, build: Path) -> Path:
    wheels = build / "wheel"
    for old in wheels.glob("*.whl"):
        old.unlink()
    settings = {
        "build-dir": build,
        "cmake.define.KILN_ARCH": arch,
        "cmake.define.KILN_PORTABLE": libraries,
    }
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-v"]
    pip += [f"--config-settings={name}={value}" for name, value in settings.items()]
    env = {"_PYTHON_HOST_PLATFORM": f"manylinux_2_28_{arch}", "SOURCE_DATE_EPOCH": str(EPOCH)}
    subprocess.run([*pip, "-w", wheels, ROOT], env={**os.environ, **env}, check=True)
    (wheel,) = wheels.glob("*.whl")
    return wheel


def archive_members(wheel: Path) -> dict[str, bytes]:
    """What the wheel installs outside Python, and its licences, by their paths under a prefix."""
    places = {
        ".data/scripts/": "bin/",
        ".data/data/": "",
        "-info/licenses/": "share/doc/torchkiln/",
    }
    with zipfile.ZipFile(wheel) as members:
        return {
            place + name.partition(folder)[2]: members.read(name)
            for name in members.namelist()
            for folder, place in places.items()
            if folder in name
        }


def write_archive(path: Path, members: dict[str, bytes]) -> None:
    top = path.name.removesuffix(".tar.gz")
    with gzip.GzipFile(path, "wb", mtime=0) as packed, tarfile.open(None, "w", packed) as archive:
        for name, content in sorted(members.items()):
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mtime = len(content), EPOCH
            entry.mode = 0o755 if name.startswith("bin/") else 0o644
            archive.addfile(entry, io.BytesIO(content))


def check_needs(file: Path, readelf: Path) -> None:
    facts = subprocess.check_output([readelf, "--dynamic", "--version-info", file], text=True)
    faults = re.findall(r"Library r\w*path: \[.*\]", facts)
    needed = re.findall(r"Shared library: \[(.*)\]", facts)
    faults += [name for name in needed if not GLIBC_PARTS.fullmatch(name)]
    for version in set(re.findall(r"Name: GLIBC_([\d.]+)", facts)):
        if tuple(map(int, version.split("."))) > NEWEST_GLIBC:
            faults.append(f"glibc {version}")
    if faults:
        raise SystemExit(f"{file} is not portable: it needs {', '.join(faults)}")


def check_program(content: bytes, arch: str, build: Path) -> None:
    """The program and the libraries inside it need only glibc 2.28, whose own loader starts it."""
    program = build / "wheel" / "torchkiln"
    program.write_bytes(content)
    program.chmod(0o755)
    compiler, triplet = build / "portable" / "compiler", f"{arch}-conda-linux-gnu"
    for file in [program, *build.glob("*.so")]:
        check_needs(file, compiler / "bin" / f"{triplet}-readelf")
    old = compiler / triplet / "sysroot" / "lib64"
    emulator = [] if arch == platform.machine() else [f"qemu-{arch}"]
    loader = [f"{old}/ld-2.28.so", "--inhibit-cache", "--library-path", str(old)]
    subprocess.run([*emulator, *loader, program, "--version"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("x86_64", "aarch64"), default=platform.machine())
    parser.add_argument("--libraries", choices=("debian", "conda"), default="debian")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="where to compile")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    options = parser.parse_args()
    build = options.build.resolve() / f"dist-{options.arch}"

    wheel = build_wheel(options.arch, options.libraries, build)
    members = archive_members(wheel)
    check_program(members["bin/torchkiln"], options.arch, build)
    version = wheel.name.split("-")[1]
    archive = options.output / f"torchkiln-{version}-linux-{options.arch}.tar.gz"
    options.output.mkdir(parents=True, exist_ok=True)
    write_archive(archive, members)
    (options.output / wheel.name).write_bytes(wheel.read_bytes())
    print(options.output / wheel.name, archive, sep="\n")


if __name__ == "__main__":
    main()
