"""Builds one package, imports it and, where there is a GPU, runs it."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from packages import Package

HERE = Path(__file__).resolve().parent


@dataclass
class Result:
    version: str
    on_demand: bool
    builds: bool = False
    imports: bool = False
    fallbacks: int = 0
    verified: bool = False
    tests_passed: int = 0  # Of its own, on a GPU.
    agrees_with_torch: bool = False  # By our check_NAME.py, on a GPU.
    failure: str = ""


class Failure(Exception):
    pass


class PackageTrial:
    def __init__(self, package: Package, program: Path, sdist: Path, folder: Path) -> None:
        self.package, self.program, self.sdist, self.folder = package, program, sdist, folder
        self.others = [folder.parent / name / "site" for name in package.needs]
        self.site, self.log = folder / "site", folder / "log.txt"
        self.result = Result(package.version, package.on_demand)

    def run(self, arch: str, has_gpu: bool) -> Result:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.site.mkdir(parents=True)
        try:
            self.build(arch)
            self.python("the import", "-c", f"import torch, {self.package.imports}")
            self.result.imports = True
            if has_gpu:
                self.compare_with_torch()
                self.run_own_tests()
        except Failure as failure:
            self.result.failure = str(failure)
        return self.result

    def call(self, what: str, command: list[Any], env: dict[str, str]) -> str:
        done = subprocess.run(
            command,
            cwd=self.site,
            env={**os.environ, **env},
            capture_output=True,
            text=True,
            errors="replace",
        )
        with self.log.open("a") as log:
            log.write(f"$ {shlex.join(map(str, command))}\n{done.stderr}{done.stdout}")
        if done.returncode != 0:
            causes = re.findall(
                r"^(?:error|hint(?!: -v|: see)|\w+Error): (.*)", done.stderr, re.MULTILINE
            )
            raise Failure(causes[-1] if causes else f"{what} ended with status {done.returncode}")
        return done.stdout

    def python(self, what: str, *arguments: str | Path) -> None:
        path = os.pathsep.join(
            [*map(str, [self.site, *self.others]), os.environ.get("PYTHONPATH", "")]
        )
        env = {"PYTHONPATH": path, "TORCHKILN_PROGRAM": str(self.program)}
        env["OMP_NUM_THREADS"] = "1"  # Its threads would spin, and starve the builds beside it.
        self.call(what, [sys.executable, *arguments], env)

    def build(self, arch: str) -> None:
        command: list[Any] = [self.program, "build", self.sdist, "--json", "--arch", arch]
        command += ["--python", sys.executable, "-o", self.folder]
        command += [f"--env={name}={value}" for name, value in self.package.env.items()]
        command += ["--kernels=on-demand"] if self.package.on_demand else []
        command += ["--verify"] if self.package.verify else []
        report = json.loads(self.call("the build", command, {}))
        self.result.builds, self.result.verified = True, self.package.verify
        self.result.fallbacks = report["steps"]["fallback"]
        again = json.loads(self.call("the second build", command, {}))
        if again["steps"]["run"] != 0:
            raise Failure(f"an unchanged rebuild ran {again['steps']['run']} steps")
        with zipfile.ZipFile(report["outputs"][0]) as wheel:
            wheel.extractall(self.site)

    def compare_with_torch(self) -> None:
        script = HERE / f"check_{self.package.name.replace('-', '_')}.py"
        if script.exists():
            self.python("the comparison with Torch", script)
            self.result.agrees_with_torch = True

    def run_own_tests(self) -> None:
        if not self.package.tests:
            return
        with tarfile.open(self.sdist) as archive:
            for member in archive:
                member.name = member.name.partition("/")[2]
                if member.name.startswith("tests/"):
                    archive.extract(member, self.site, filter="data")
        report = self.folder / "tests.xml"
        options = ["-q", "-c", os.devnull, "--rootdir=.", f"--junit-xml={report}"]
        self.python("pytest", "-m", "pytest", *options, *shlex.split(self.package.tests))
        suite = ElementTree.parse(report).getroot()[0].attrib
        self.result.tests_passed = int(suite["tests"]) - int(suite["skipped"])
        if self.result.tests_passed == 0:
            raise Failure("all its tests were skipped")
