"""Runs flash-attn, causal-conv1d and mamba-ssm, built with `--kernels on-demand`, on a GPU.

Each must agree with Torch and compile nothing in a second process. The smaller two, built again
with the list of the kernels that they used, must run with no torchkiln and no nvcc. Kernels that
were compiled on demand must have the machine code that plain nvcc gives them in their whole source.
It takes about an hour of CPU time.
"""

from __future__ import annotations

import argparse
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "bench"))

from gpu import gpu_arch  # noqa: E402
from on_demand_builds import FLASH_SAMPLE, Workload, build, plain_cpu_seconds, timed  # noqa: E402
from workloads import download_sdist  # noqa: E402

# The sources that are also compiled whole.
WHOLE = {
    "flash-attn": FLASH_SAMPLE,
    "causal-conv1d": r"causal_conv1d_(fwd|update)\.cu",
    "mamba-ssm": r"selective_scan_(fwd_fp32|bwd_fp32_real)\.cu",
}
# Of this source only the kernels that ran are compared. The others would take minutes.
SLOW_SOURCE = "flash_bwd_"
Code = dict[str, bytes]  # By kernel.
LAUNCHES = """
#include <chrono>
#include <cstdio>
template <int N> __global__ void nothing() {}
int main() {
  for (int round = 0; round < 40; ++round) {
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 500; ++i) nothing<1><<<1, 1>>>();
    printf("%ld\\n", (std::chrono::steady_clock::now() - start).count() / 500);
  }
  return cudaDeviceSynchronize();
}
"""


def require(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def sections(elf: bytes) -> dict[str, bytes]:
    table, count, names = struct.unpack_from("<40xQ12xHH", elf)
    headers = [struct.unpack_from("<I20xQQ", elf, table + 64 * index) for index in range(count)]
    strings = elf[headers[names][1] :][: headers[names][2]]
    return {
        strings[name : strings.index(0, name)].decode(): elf[offset : offset + size]
        for name, offset, size in headers
    }


def machine_code(cubin: bytes) -> Code:
    return {name[6:]: code for name, code in sections(cubin).items() if name.startswith(".text.")}


def compile_whole(name: str, sdist: Path, archs: list[str], folder: Path) -> dict[str, Code]:
    """Runs pip's commands, and gives the code for the first architecture, by source."""
    kept = folder / "kept"
    kept.mkdir(parents=True)
    workload = Workload(name, archs, WHOLE[name])
    seconds = plain_cpu_seconds(workload, sdist, folder, 4, f"--keep --keep-dir {kept}")
    if workload.sample == FLASH_SAMPLE:
        print(f"{name}: plain pip would take about {seconds:.0f} CPU s for {archs}", flush=True)
    cubins = kept.glob(f"*_{archs[0].replace('.', '')}.cubin" if archs[1:] else "*.cubin")
    return {cubin.name: machine_code(cubin.read_bytes()) for cubin in cubins}


class Trial:
    def __init__(
        self, program: Path, name: str, sdist: Path, archs: list[str], folder: Path
    ) -> None:
        self.program, self.name, self.sdist = program, name, sdist
        self.archs, self.arch, self.folder = archs, archs[0], folder
        self.env = {"TORCHKILN_PROGRAM": str(program), "TORCHKILN_CACHE": str(folder / "store")}

    def say(self, text: str) -> None:
        print(f"{self.name}: {text}", flush=True)

    def build(self, kernels: str) -> Path:
        finished, report = build(self.program, self.sdist, self.archs, self.folder, kernels)
        wheel = Path(report["outputs"][0])
        self.say(
            f"--kernels {kernels}: {finished.cpu_seconds:.0f} CPU s, {finished.wall_seconds:.0f} s,"
            f" {wheel.stat().st_size / 1e6:.1f} MB, {report['kernels']}, {report['steps']}"
        )
        require(report["steps"]["fallback"] == 0, "a source fell back to a plain compile")
        require("compiled whole" not in finished.err, "a source was compiled whole")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.folder / f"site-{kernels}")
        return self.folder / f"site-{kernels}"

    def check(self, site: Path, **env: str) -> tuple[str, str]:
        """What the package's script prints, from three processes that share its cases."""
        script = HERE / f"check_{self.name.replace('-', '_')}.py"
        env = {**self.env, "PYTHONPATH": str(site), **env}
        commands = [[sys.executable, script, share, "3"] for share in "012"]
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(lambda command: timed(command, env, self.folder), commands))
        return runs[0].out.strip(), "".join(run.err for run in runs)

    def supplied_code(self, site: Path, wanted: set[str]) -> dict[str, bytes]:
        """What the run-time library would be given for each."""
        found: dict[str, bytes] = {}
        units = sections(next(site.glob("*.so")).read_bytes())[".torchkiln.kernels"]
        while units:
            size = struct.unpack_from("<8xQ", units)[0]
            unit, units = units[:size], units[size:]
            for kernel in wanted:
                if kernel in found or f":{kernel}".encode() not in unit:
                    continue
                command = [str(self.program), "supply", self.arch, kernel]
                env = {**os.environ, **self.env}
                reply = subprocess.check_output(command, input=unit, env=env)
                found = machine_code(reply[reply.index(b"\x7fELF") :]) | found
        return {kernel: found[kernel] for kernel in wanted}

    def run(self, whole: Future[dict[str, Code]]) -> None:
        site = self.build("on-demand")
        verdict, messages = self.check(site, TORCHKILN_KERNEL_LOG="used.txt")
        used = set((self.folder / "used.txt").read_text().split())
        self.say(f"{verdict}; {len(used)} kernels were used")
        require(messages.count("torchkiln: compiling") == len(used) > 0, messages)
        require("torchkiln" not in self.check(site)[1], "a second process compiled something")
        self.say("each was compiled once, and a second process compiles nothing")

        if self.name != "flash-attn":  # It would take minutes more.
            self.check(self.build("used.txt"), TORCHKILN_PROGRAM="/nowhere", CUDA_HOME="/nowhere")
            self.say("built with that list, it needs no compiler")

        expected = {
            kernel: code
            for source, kernels in whole.result().items()
            for kernel, code in kernels.items()
            if kernel in used or not source.startswith(SLOW_SOURCE)
        }
        require(expected, "plain nvcc gave no kernel to compare with")
        (self.folder / "compared.txt").write_text("\n".join(expected))
        warm = [self.program, "warm", site, "--kernels", "compared.txt", "--arch", self.arch]
        timed(warm, self.env, self.folder)
        actual = self.supplied_code(site, set(expected))
        different = [kernel for kernel in expected if actual[kernel] != expected[kernel]]
        require(not different, f"{len(different)} of {len(expected)} differ: {different[:3]}")
        alone = len(used & set(expected))
        self.say(f"{len(expected)} kernels have plain nvcc's machine code, {alone} compiled alone")


def time_launches(program: Path, arch: str, folder: Path) -> None:
    (folder / "launches.cu").write_text(LAUNCHES)
    env = {"TORCHKILN_PROGRAM": str(program), "TORCHKILN_CACHE": str(folder / "store")}
    times: dict[str, list[int]] = {"all": [], "on-demand": []}
    for mode in times:
        compile = ["nvcc", "-O2", f"-arch=sm_{arch.replace('.', '')}", "-c", "launches.cu"]
        timed([program, "run", "--kernels", mode, "--", *compile], env, folder)
        timed(["nvcc", "launches.o", "-o", mode], env, folder)
    for mode in [*times] * 12:
        times[mode] += map(int, timed([folder / mode], env, folder).out.split()[1:])
    ordinary, ready = (statistics.median(values) for values in times.values())
    print(f"a launch takes {ordinary:.0f} ns, and {ready:.0f} ns for a ready on-demand kernel")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", nargs="+", choices=WHOLE, default=list(WHOLE))
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "torchkiln")
    parser.add_argument("--sdists", type=Path, default=HERE.parent / "build" / "bench" / "sdists")
    parser.add_argument("--also", nargs="+", default=[], help="architectures besides this GPU's")
    arguments = parser.parse_args()
    program, arch = arguments.program.resolve(), gpu_arch()
    if arch is None:
        print("on-demand kernels were not run: there is no GPU")
        return 0
    failures = 0
    with tempfile.TemporaryDirectory(prefix="corpus-") as work, ThreadPoolExecutor(8) as pool:
        trials = {}
        for name in arguments.packages:
            sdist, folder = download_sdist(arguments.sdists.resolve(), name), Path(work, name)
            archs = [arch, *arguments.also]
            whole = pool.submit(compile_whole, name, sdist, archs, folder)
            trials[name] = pool.submit(Trial(program, name, sdist, archs, folder).run, whole)
        for name, trial in trials.items():
            error = trial.exception()
            print(f"FAILED  {name}: {error!r}" if error else f"ok      {name}", flush=True)
            failures += error is not None
        time_launches(program, arch, Path(work))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
