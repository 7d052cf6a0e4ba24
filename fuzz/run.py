"""Builds the fuzzers with Clang, AddressSanitizer and UBSan, and runs one on each core.

A target is a file NAME_fuzz.cpp here (see fuzz.h). Its first inputs come from the function NAME in
seeds.py, if there is one.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "fuzz"
FLAGS = (
    "-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS"
    " -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
)


def build(names: list[str]) -> None:
    options = ["-DKILN_FUZZ=ON", "-DKILN_TESTS=OFF", "-DCMAKE_OPTIMIZE_DEPENDENCIES=ON"]
    options += ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON"]
    options += ["-DCMAKE_CXX_COMPILER=clang++", f"-DCMAKE_CXX_FLAGS={FLAGS}"]
    subprocess.run(["cmake", "-GNinja", f"-S{HERE.parent}", f"-B{BUILD}", *options], check=True)
    targets = [f"{name}_fuzz" for name in names]
    subprocess.run(["cmake", "--build", str(BUILD), "--target", *targets], check=True)


def corpus_folder(name: str) -> Path:
    sys.path.append(str(HERE.parent / "tests" / "e2e"))
    import seeds

    corpus = BUILD / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    if hasattr(seeds, name):
        getattr(seeds, name)(corpus)
    return corpus


def run(name: str, seconds: int) -> bool:
    command = [str(BUILD / "fuzz" / f"{name}_fuzz"), str(corpus_folder(name))]
    command += [f"-max_total_time={seconds}", "-timeout=60", "-max_len=16384"]
    command += ["-print_final_stats=1", f"-artifact_prefix={BUILD}/{name}-"]
    log = BUILD / f"{name}.log"
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as fuzzer:
        _, status, usage = os.wait4(fuzzer.pid, 0)
    passed = status == 0
    inputs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    verdict = "passed" if passed else f"FAILED, see {log}"
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{name}: {verdict}; {''.join(inputs)} inputs, {cpu:.0f} s of CPU", flush=True)
    return passed


def main() -> int:
    known = sorted(path.name.removesuffix("_fuzz.cpp") for path in HERE.glob("*_fuzz.cpp"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    names = arguments.names or known
    build(names)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda name: run(name, arguments.seconds), names))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
