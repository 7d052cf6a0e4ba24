"""Test programs by others, from Debian's source packages. They are downloaded, never committed."""

from __future__ import annotations

import math
import random
import re
import subprocess
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trial import Program, Setting, run

# A test that is meant to fail, or needs options or a machine of its own.
UNSUITABLE = re.compile(r"dg-error|dg-require|dg-add-options|xfail|dg-do preprocess|target\s+\w+-")
# Of the suite's tests, in bytes before and after preprocessing. The rest take many times as long.
LARGEST_TEST = 4000
LARGEST_TEXT = 600_000


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    library_paths: tuple[str, ...] = ()
    largest: float = math.inf

    def read(self) -> tuple[Setting, list[Program]]:
        text, _, ok = run(["g++", *self.flags, "-E", self.path], check=False)
        setting = Setting("g++", self.flags[:1], self.library_paths)
        fits = ok and len(text) <= self.largest and "\0" not in text
        return setting, [Program("prog0_", text)] if fits else []


def unpack(package: str, folder: Path) -> Path:
    """The upstream tree of a source package, by apt's own settings but with lists of its own."""
    tree = folder / package
    if tree.exists():
        return tree
    work = folder / f"{package}.partial"
    for path in (work / "tree", folder / "lists" / "partial"):
        path.mkdir(parents=True, exist_ok=True)
    targets = ["--format", "deb-src $(REPO_URI) $(RELEASE) main", "Created-By: Packages"]
    lines = set(run(["apt-get", "indextargets", *targets, "Label: Debian"])[0].splitlines())
    (folder / "sources.list").write_text("".join(f"{line}\n" for line in sorted(lines)))
    settings = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
    }
    apt = ["apt-get", "-qq", "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="]
    apt += [f"-oDir::{name}={folder / value}" for name, value in settings.items()]
    run([*apt, "update"])
    subprocess.run(
        [*apt, "source", "--download-only", "--only-source", package], cwd=work, check=True
    )
    tar = ["tar", "--strip-components=1", "-xf"]
    archive, members = next(work.glob("*.orig.tar.*z")), []
    if package.startswith("gcc-"):  # An archive in an archive.
        run([*tar, archive, "-C", work])
        archive = max(work.glob("*.tar.xz"), key=lambda file: file.stat().st_size)
        members = ["--wildcards", "*/libstdc++-v3/testsuite"]
    run([*tar, archive, "-C", work / "tree", *members])
    return (work / "tree").rename(tree)


def standard_library(folder: Path) -> Iterator[Source]:
    version = run(["g++", "-dumpversion"])[0].strip().split(".")[0]
    suite = unpack(f"gcc-{version}", folder) / "libstdc++-v3" / "testsuite"
    files = sorted(suite.glob("[12][0-9]_*/**/*.cc"))  # The chapters of the standard.
    random.Random(0).shuffle(files)
    for file in files:
        text = file.read_text(encoding="latin-1")
        if len(text) > LARGEST_TEST or UNSUITABLE.search(text):
            continue
        # The oldest standard that the test allows, whose headers are the smallest.
        standard = re.search(r"(?:-std=gnu|-std=c|target\s+c)\+\+(\w+)", text)
        flags = (f"-std=gnu++{standard[1] if standard else 11}", f"-I{suite}/util")
        yield Source(file, flags, largest=LARGEST_TEXT)


def shortest_first(tree: Path, patterns: str, includes: str, library: str) -> Iterator[Source]:
    """The project's own headers are pruned too, as Torch's copies of them would be."""
    files = [file for pattern in patterns.split() for file in tree.glob(pattern)]
    folders = [tree / name for name in includes.split()] + [Path(sysconfig.get_path("include"))]
    flags = ("-std=gnu++17", *(f"-I{folder}" for folder in folders))
    for file in sorted(files, key=lambda file: (file.stat().st_size, file.name)):
        yield Source(file, flags, (library,))


def sources(project: str, folder: Path) -> Iterator[Source]:
    if project == "libstdc++":
        return standard_library(folder)
    package, *layout = {
        "googletest": (
            "googletest",
            "googletest/samples/*_unittest.cc googletest/test/*test.cc",
            "googletest/include googletest",
            "/include/gtest/",
        ),
        "fmt": ("fmtlib", "test/*-test.cc", "include test/gtest", "/include/fmt/"),
        "pybind11": ("pybind11", "tests/test_*.cpp", "include", "/include/pybind11/"),
    }[project]
    return shortest_first(unpack(package, folder), *layout)
