"""Times `load_inline` with and without torchkiln: part of `make bench`.

docs/jit.md has the figures. It fails if a kernel does not build, falls back, or gives wrong
results on a GPU that is there.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from jit_load import ROOT, Load
from measure import children_cpu_seconds

PARTS = ("default", "extension.h", "torch-options", "typo", "kernels")
KERNELS = sorted((ROOT / "bench" / "jit_kernels").glob("*.cu"))
EXTENSION_H = "#include <torch/extension.h>\n"
SMALL = """
__global__ void NAME_kernel(const float* a, const float* b, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = FORMULA;
}

torch::Tensor NAME(torch::Tensor a, torch::Tensor b) {
  TORCH_CHECK(a.is_cuda(), "a must be on the GPU");
  auto out = torch::empty_like(a);
  const int n = a.numel();
  NAME_kernel<<<(n + 255) / 256, 256>>>(a.data_ptr<float>(), b.data_ptr<float>(),
                                        out.data_ptr<float>(), n);
  return out;
}
"""
FORMULAS = {"earlier": "a[i] + b[i]", "novel": "fmaxf(a[i], 0.0f) * b[i]", "typo": "a[i] + bb_[i]"}
NOTES = {
    "fallback": ("was compiled without pruning", "was built as it is"),
    "pruned again": ("pruning again, more cautiously",),
}


@dataclass
class Result:
    wall_seconds: float
    cpu_seconds: float
    error: str
    checked: bool
    log: str

    def notes(self) -> list[str]:
        found = [note for note, signs in NOTES.items() if any(sign in self.log for sign in signs)]
        return found + ["right on the GPU"] * self.checked

    def describe(self, plain: Result | None = None) -> str:
        parts = [f"{self.wall_seconds:.1f} s, {self.cpu_seconds:.1f} CPU s", *self.notes()]
        if plain:
            parts.append(f"{plain.wall_seconds / self.wall_seconds:.1f} times faster")
            parts.append(f"{plain.cpu_seconds / self.cpu_seconds:.1f} times less CPU")
        return ", ".join(parts)


def small(name: str, headers: str = "", torchkiln: bool = False) -> Load:
    source = SMALL.replace("NAME", name).replace("FORMULA", FORMULAS[name])
    return Load(name, headers + source, torchkiln)


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.faults: list[str] = []
        (folder / "bin").mkdir()
        (folder / "bin" / "torchkiln").symlink_to(arguments.program.resolve())
        path = [folder / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self.env = {**os.environ, "PATH": ":".join(map(str, path))}
        self.env["TORCH_CUDA_ARCH_LIST"] = arguments.arch
        if not shutil.which("ninja", path=self.env["PATH"]):
            raise SystemExit("load_inline needs ninja: pip install ninja")

    def run(self, load: Load, store: str = "") -> Result:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        finished = subprocess.run(
            [sys.executable, ROOT / "bench" / "jit_load.py"],
            input=json.dumps(asdict(load)),
            cwd=folder,
            env={**self.env, "TORCHKILN_CACHE": str(self.folder / f"store-{store}")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if finished.returncode != 0:
            result = Result(1, 1, f"it ended with status {finished.returncode}", False, "")
        else:
            result = Result(**json.loads((folder / "result.json").read_text()), log="")
        result.log = finished.stdout
        if result.error or "fallback" in result.notes():
            self.faults.append(f"{load.name}: {result.error}\n{result.log[-3000:]}")
        return result

    def report(self, label: str, result: Result, plain: Result | None = None) -> Result:
        print(f"{label}: {result.describe(plain)}", flush=True)
        return result

    def one_kernel(self, label: str, headers: str) -> None:
        plain = None
        if not self.arguments.no_plain:
            plain = self.report(f"{label}, plain", self.run(small("novel", headers)))
        for state, name in (("an empty store", "earlier"), ("one earlier module", "novel")):
            self.report(f"{label}, {state}", self.run(small(name, headers, True), label), plain)

    def torch_options(self) -> None:
        source = "#include <ATen/ops/empty_like.h>\n" + small("novel").source
        lean = Load(
            "novel",
            "#include <ATen/core/Tensor.h>\n" + source.replace("torch::", "at::"),
            binding_headers="#include <torch/csrc/utils/pybind.h>\n",
            options={"no_implicit_headers": True, "with_pytorch_error_handling": False},
        )
        self.report("no_implicit_headers, plain", self.run(lean))
        first = "int earlier() { return 0; }"
        self.run(
            Load(
                "earlier",
                first,
                options={"use_pch": True, "no_implicit_headers": True},
                binding_headers=EXTENSION_H,
            )
        )
        again = Load("novel", small("novel").source, options={"use_pch": True})
        self.report("use_pch, plain, with the header precompiled", self.run(again))

    def typo(self) -> None:
        """The compiler's command alone: load_inline would also wait for the binding."""
        import torch.utils.cpp_extension as extension

        (self.folder / "typo.cu").write_text(small("typo", EXTENSION_H).source)
        folders = [*extension.include_paths("cuda"), sysconfig.get_path("include")]
        command = [f"{extension.CUDA_HOME}/bin/nvcc", *extension.COMMON_NVCC_FLAGS, "-std=c++17"]
        command += [f"-arch=sm_{self.arguments.arch.replace('.', '')}", "-c", "typo.cu"]
        command += [word for folder in folders for word in ("-isystem", folder)]
        env = {**self.env, "TORCHKILN_CACHE": str(self.folder / "store-typo")}
        plain = None
        for label in ("plain", "an empty store", "again"):
            launcher = [] if label == "plain" else [str(self.arguments.program.resolve())]
            start, cpu = time.monotonic(), children_cpu_seconds()
            finished = subprocess.run(
                launcher + command, cwd=self.folder, env=env, capture_output=True, text=True
            )
            result = Result(time.monotonic() - start, children_cpu_seconds() - cpu, "", False, "")
            if 'identifier "bb_" is undefined' not in finished.stderr:
                self.faults.append(f"the typo was not reported:\n{finished.stderr[-3000:]}")
            self.report(f"typo, {label}", result, plain)
            plain = plain or result

    def kernels(self) -> None:
        files = [file for file in KERNELS if file.stem in (self.arguments.only or [file.stem])]
        count = 0 if self.arguments.no_plain else min(self.arguments.plain_sample, len(files))
        sample = [files[(2 * i + 1) * len(files) // (2 * count)] for i in range(count)]

        def build(file: Path, torchkiln: bool) -> Result:
            result = self.run(
                Load(file.stem, file.read_text(), torchkiln, check=torchkiln), "kernels"
            )
            return self.report(f"{file.stem}{'' if torchkiln else ', plain'}", result)

        with ThreadPoolExecutor(self.arguments.workers) as pool:
            self.run(small("earlier", EXTENSION_H, True), "kernels")
            ours = dict(zip(files, pool.map(lambda file: build(file, True), files)))
            plain = dict(zip(sample, pool.map(lambda file: build(file, False), sample)))
        notes = [note for result in ours.values() for note in result.notes()]
        counts = [f"{notes.count(note)} {note}" for note in (*NOTES, "right on the GPU")]
        print(f"{len(files)} kernels: {', '.join(counts)}")
        for measure in ("wall_seconds", "cpu_seconds"):
            median = statistics.median(getattr(result, measure) for result in ours.values())
            line = f"median {measure}: {median:.1f}"
            if ratios := [getattr(plain[f], measure) / getattr(ours[f], measure) for f in sample]:
                line += f"; median ratio to plain over {count}: {statistics.median(ratios):.1f}"
            print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--arch", default="9.0", help="that of the GPU, if there is one")
    parser.add_argument("--only", nargs="+", choices=[file.stem for file in KERNELS])
    parser.add_argument("--workers", type=int, default=1, help="kernels that are built at once")
    parser.add_argument("--plain-sample", type=int, default=len(KERNELS), metavar="COUNT")
    parser.add_argument("--no-plain", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        bench = Bench(arguments, Path(folder))
        parts = {
            "default": lambda: bench.one_kernel("default", ""),
            "extension.h": lambda: bench.one_kernel("extension.h", EXTENSION_H),
            "torch-options": bench.torch_options,
            "typo": bench.typo,
            "kernels": bench.kernels,
        }
        for part in arguments.parts:
            parts[part]()
    if bench.faults:
        raise SystemExit("\n".join(bench.faults))


if __name__ == "__main__":
    main()
