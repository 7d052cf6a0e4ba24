"""Fetches, without root, all that a portable build of torchkiln is compiled and linked with.

    FOLDER/compiler/    conda-forge's GCC on a glibc 2.28 sysroot
    FOLDER/libraries/   include/, and lib/ with static libraries alone
    FOLDER/licenses/    of those libraries

cmake/Portable.cmake runs this. The libraries come from Debian 12, whose versions the tests use and
which has them for every processor, or from conda-forge, which any Linux can reach.
"""

from __future__ import annotations

import argparse
import asyncio
import platform
import re
import shutil
import subprocess
from pathlib import Path

import rattler

CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

DEBIAN_PACKAGES = """
googletest libarchive-dev libbz2-dev libcli11-dev libcurl4-openssl-dev libdeflate-dev
libfmt-dev liblz4-dev liblzma-dev libtomlplusplus-dev libzstd-dev nettle-dev
nlohmann-json3-dev zlib1g-dev
"""
# Later builds of libdeflate and nettle have no static library.
CONDA_PACKAGES = """
bzip2=1.0 cli11=2.3 fmt=9.1 libarchive=3.8 libcurl=8 liblzma-devel=5.8
liblzma-static=5.8 lz4-c=1.9 lz4-c-static=1.9 nettle=3.6 nlohmann_json=3.11 tomlplusplus=3.3
zlib=1.3 zstd=1.5 zstd-static=1.5 libdeflate[version=1.7.*,build_number=0]
"""


async def install_compiler(prefix: Path, arch: str, channel: str) -> None:
    target = CONDA_PLATFORMS[arch]
    records = await rattler.solve(
        [channel],
        [f"gxx_impl_{target}=14", f"sysroot_{target}=2.28"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=False)
    # These specs would write the prefix into every program's library path.
    (specs,) = prefix.glob(f"lib/gcc/{arch}-*/*/specs")
    text = re.sub(r"%\{!static:-rpath [^}]*\}", "", specs.read_text())
    specs.unlink()  # It may be a hard link into the package cache.
    specs.write_text(text)


async def unpack_conda(tree: Path, arch: str, channel: str) -> dict[str, list[Path]]:
    """Returns each package's licences. Dependencies are left out: nothing here is run."""
    found = await rattler.Gateway().query(
        [channel], [CONDA_PLATFORMS[arch]], CONDA_PACKAGES.split(), recursive=False
    )
    ordered = sorted((r for each in found for r in each), key=lambda r: (r.version, r.build_number))
    newest = {record.name.normalized: record for record in ordered}
    cache = tree / "cache"
    await rattler.install(list(newest.values()), tree / "usr", cache, show_progress=False)
    return {
        name: list(cache.glob(f"{name}-{record.version}-{record.build}/info/licenses/*"))
        for name, record in newest.items()
    }


def unpack_debian(tree: Path, arch: str) -> dict[str, list[Path]]:
    """The same from this machine's apt sources, with package lists of its own."""
    state = tree / "apt"
    (state / "partial").mkdir(parents=True)
    options = {
        "APT::Architecture": DEBIAN_ARCHITECTURES[arch],
        "APT::Architectures": DEBIAN_ARCHITECTURES[arch],
        "Dir::State::Lists": state,
        "Dir::State::Status": "/dev/null",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *DEBIAN_PACKAGES.split()], cwd=state, check=True)
    for package in state.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, tree], check=True)
    return {file.parent.name: [file] for file in tree.glob("usr/share/doc/*/copyright")}


def keep_static(tree: Path, libraries: Path, arch: str) -> None:
    multiarch = f"{arch}-linux-gnu"
    for kept, name in (("include", "include"), (f"include/{multiarch}", "include"), ("src", "src")):
        if (tree / "usr" / kept).is_dir():
            shutil.copytree(tree / "usr" / kept, libraries / name, dirs_exist_ok=True)
    (libraries / "lib").mkdir()
    for archive in [*tree.glob("usr/lib/*.a"), *tree.glob(f"usr/lib/{multiarch}/*.a")]:
        shutil.copy(archive, libraries / "lib")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", choices=CONDA_PLATFORMS, default=platform.machine())
    parser.add_argument("--libraries", choices=("debian", "conda"), required=True)
    parser.add_argument("--channel", default="conda-forge")
    options = parser.parse_args()
    folder: Path = options.folder.resolve()
    stamp, wanted = folder / "complete", f"{vars(options)}\n{Path(__file__).read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    tree = folder / "unpacked"
    for part in (tree, folder / "compiler", folder / "libraries", folder / "licenses"):
        shutil.rmtree(part, ignore_errors=True)

    asyncio.run(install_compiler(folder / "compiler", options.arch, options.channel))
    if options.libraries == "debian":
        licenses = unpack_debian(tree, options.arch)
    else:
        licenses = asyncio.run(unpack_conda(tree, options.arch, options.channel))
    keep_static(tree, folder / "libraries", options.arch)
    for name, files in licenses.items():
        for file in filter(Path.is_file, files):
            (folder / "licenses" / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / "licenses" / name)
    shutil.rmtree(tree)
    stamp.write_text(wanted)


if __name__ == "__main__":
    main()
