"""What is built, how each tool builds it, and the changes between builds."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import Usage, run, watch
from peers import Peer

ROOT = Path(__file__).resolve().parents[1]
KERNEL = Path("rmsnorm_cuda/rmsnorm.cu")
ARCHS = ["8.0", "9.0", "12.0"]
SDISTS = {"torch-scatter": "2.1.2", "causal-conv1d": "1.7.0"}
VERSIONS = {**SDISTS, "flash-attn": "2.8.3", "mamba-ssm": "2.3.2.post1"}
# Each scenario builds on the state that the one before left.
SCENARIOS = ("cold", "unchanged", "kernel-edit", "host-edit", "arch-added", "other-python")
BUILD_FROM_SOURCE = {
    "FORCE_CUDA": "1",
    **{f"{name}_FORCE_BUILD": "TRUE" for name in ("CAUSAL_CONV1D", "FLASH_ATTENTION", "MAMBA")},
}


@dataclass
class Setup:
    program: Path
    jobs: int
    archs: list[str]
    downloads: Path


def replace_once(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if text.count(old) != 1:
        raise SystemExit(f"{file} no longer has exactly one '{old}' to edit")
    file.write_text(text.replace(old, new))


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def download_sdist(folder: Path, name: str, version: str = "") -> Path:
    """Unlike `pip download`, this does not run the package's build script."""
    version = version or VERSIONS[name]
    for attempt in range(2):
        for file in folder.rglob("*.tar.gz"):
            if file.name.replace("_", "-") == f"{name}-{version}.tar.gz":
                return file
        if attempt == 0:
            folder.mkdir(parents=True, exist_ok=True)
            download = [sys.executable, "-m", "unearth", "--no-binary", f"{name}=={version}"]
            run([*download, "--download", folder], {}, ROOT)
    raise SystemExit(f"{folder} did not get the sdist of {name} {version}")


class Project:
    """One tool's own copy of a workload."""

    def __init__(self, setup: Setup, workload: str, folder: Path) -> None:
        self.setup = setup
        self.is_example = workload == "example"
        self.folder = folder
        self.source = folder / "source"
        self.output = folder / "out"
        self.python = Path(sys.executable)
        self.archs = list(setup.archs)
        if self.is_example:
            shutil.copytree(ROOT / "examples" / "rmsnorm", self.source)
        else:
            with tarfile.open(download_sdist(setup.downloads, workload)) as archive:
                archive.extractall(folder / "unpacked", filter="data")
            next((folder / "unpacked").iterdir()).rename(self.source)

    def enter(self, scenario: str) -> None:
        if scenario == "kernel-edit":
            replace_once(self.source / KERNEL, "/ width + eps)", "/ width + 2 * eps)")
        elif scenario == "host-edit":
            replace_once(self.source / KERNEL, "input.numel() == 0", "input.numel() <= 0")
        elif scenario == "arch-added":
            self.archs.append("8.9")
        elif scenario == "other-python":
            other = self.folder / "other-venv"
            shutil.copytree(sys.prefix, other, symlinks=True, copy_function=link_or_copy)
            self.python = other / "bin" / "python"

    def torchkiln(self, command: str, *options: str | Path) -> tuple[float, Any]:
        argv: list[str | Path] = [self.setup.program, command, self.source, "--json"]
        argv += ["--python", self.python, "--arch", ";".join(self.archs), "-o", self.output]
        if self.is_example:
            argv += ["--backend", "cuda", "--ops-id", "bench"]
        env = {"TORCHKILN_CACHE": str(self.folder / "cache")}
        seconds, output = run([*argv, *options], env, self.folder)
        return seconds, json.loads(output)

    def build_with_torchkiln(self, prune: bool) -> tuple[Usage, dict[str, Any]]:
        trace = self.folder / "trace.json"
        options: list[str | Path] = ["-j", str(self.setup.jobs), "--trace", trace]
        with watch() as usage:
            usage.wall_seconds, report = self.torchkiln(
                "build", *options, *([] if prune else ["--no-prune"])
            )
        events = json.loads(trace.read_text())["traceEvents"]
        prunes = [
            (e["args"]["input_bytes"], e["dur"] / 1e6)
            for e in events
            if e.get("name", "").startswith("prune ")
        ]
        return usage, {
            "steps": report["steps"],
            "gpu_code": self.gpu_code(report["outputs"][0]),
            "largest_prune": max(prunes, default=None),
        }

    def gpu_code(self, output: str) -> dict[str, str]:
        """The SHA-256 of the fat binaries in each module."""
        folder = Path(output)
        if not self.is_example:
            folder = self.folder / "wheel"
            with zipfile.ZipFile(output) as wheel:
                wheel.extractall(folder)
        digests = {}
        for module in sorted(folder.rglob("*.so")):
            section = self.folder / "section"
            subprocess.run(["objcopy", "-Obinary", "-j.nv_fatbin", module, section], check=True)
            if section.stat().st_size > 0:
                digests[module.name] = hashlib.sha256(section.read_bytes()).hexdigest()
        if not digests:
            raise SystemExit(f"{output} has no GPU code")
        return digests

    def build_with_peer(self, peer: Peer) -> Usage:
        env = {**peer.env, "PATH": f"{self.python.parent}:{os.environ['PATH']}"}
        command: list[str | Path]
        if self.is_example:
            command = ["ninja", "-f", self.write_ninja_file(peer), "-j", str(self.setup.jobs)]
        else:
            # As in a new checkout: otherwise setuptools would skip the compiler altogether.
            shutil.rmtree(self.source / "build", ignore_errors=True)
            env.update(BUILD_FROM_SOURCE, MAX_JOBS=str(self.setup.jobs))
            env.update(peer.stand_in_for_compilers(self.archs))
            command = [self.python, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps"]
            command += ["--no-index", "--no-cache-dir", "--wheel-dir", self.output, self.source]
        with watch() as usage, peer.serving():
            usage.wall_seconds, _ = run(command, env, self.folder)
        return usage

    def write_ninja_file(self, peer: Peer) -> Path:
        """With exactly the commands that torchkiln would be given."""
        _, plan = self.torchkiln("plan")
        for path, text in plan["generated"].items():
            file = Path(path)
            file.parent.mkdir(parents=True, exist_ok=True)
            if not file.exists() or file.read_text() != text:
                file.write_text(text)
        lines = ["rule run", "  command = $line"]
        for command in plan["commands"]:
            cwd = Path(command["cwd"])
            output, *inputs = (cwd / path for path in (command["output"], *command["inputs"]))
            output.parent.mkdir(parents=True, exist_ok=True)
            launcher = [] if command is plan["commands"][-1] else peer.launcher
            line = f"cd {shlex.quote(str(cwd))} && {shlex.join([*launcher, *command['argv']])}"
            lines.append(f"build {ninja_path(output)}: run {' '.join(map(ninja_path, inputs))}")
            lines.append(f"  line = {line.replace('$', '$$')}")
        file = self.folder / "build.ninja"
        file.write_text("\n".join(lines) + "\n")
        return file

    def build_floor(self) -> Usage:
        """The example's kernels with no Torch header, under plain nvcc."""
        text = (self.source / KERNEL).read_text()
        kernels = text[text.index("namespace {") : text.index("}  // namespace") + 1]
        launches = "".join(
            f"rms_norm_kernel<{type}><<<1, 1>>>(0, 0, 0, 0, 0, 0);"
            for type in ("float", "double", "__half", "__nv_bfloat16")
        )
        headers = "".join(
            f"#include <{name}>\n" for name in ("cuda_bf16.h", "cuda_fp16.h", "cstdint")
        )
        (self.folder / "floor.cu").write_text(f"{headers}{kernels}\nvoid launch() {{{launches}}}\n")
        _, plan = self.torchkiln("plan")
        argv = next(c["argv"] for c in plan["commands"] if str(KERNEL) in c["argv"])
        argv = ["floor.cu" if word == str(KERNEL) else word for word in argv]
        argv[argv.index("-o") + 1] = "floor.o"
        with watch() as usage:
            usage.wall_seconds, _ = run(argv, {}, self.folder)
        return usage


def ninja_path(path: Path) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")
