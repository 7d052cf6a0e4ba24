"""Builds the fuzzers with Clang and AddressSanitizer, and runs them one after another.

A target is a file NAME_fuzz.cpp here (see fuzz.h). Its first inputs come from the function NAME in
seeds.py and from the folder seeds/NAME, if either exists.
"""

import argparse
import re
import resource
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "fuzz"
FLAGS = "-O1 -gline-tables-only -fsanitize=address,fuzzer-no-link -D_GLIBCXX_ASSERTIONS"


def build(names: list[str]) -> None:
    options = ["-DKILN_FUZZ=ON", "-DKILN_TESTS=OFF", "-DCMAKE_OPTIMIZE_DEPENDENCIES=ON"]
    options += ["-DCMAKE_CXX_COMPILER=clang++", f"-DCMAKE_CXX_FLAGS={FLAGS}"]
    subprocess.run(["cmake", "-GNinja", f"-S{HERE.parent}", f"-B{BUILD}", *options], check=True)
    targets = [f"{name}_fuzz" for name in names]
    subprocess.run(["cmake", "--build", str(BUILD), "-j2", "--target", *targets], check=True)


def corpus_folders(name: str) -> list[Path]:
    sys.path.append(str(HERE.parent / "tests" / "e2e"))
    import seeds

    corpus = BUILD / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    if hasattr(seeds, name):
        getattr(seeds, name)(corpus)
    return [folder for folder in (corpus, HERE / "seeds" / name) if folder.is_dir()]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(name: str, seconds: int) -> bool:
    command = [str(BUILD / "fuzz" / f"{name}_fuzz"), *map(str, corpus_folders(name))]
    command += [f"-max_total_time={seconds}", "-timeout=60", "-max_len=16384"]
    command += ["-print_final_stats=1", f"-artifact_prefix={BUILD}/{name}-"]
    log = BUILD / f"{name}.log"
    before = cpu_seconds()
    with log.open("wb") as output:
        passed = subprocess.run(command, stderr=output).returncode == 0
    inputs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    verdict = "passed" if passed else f"FAILED, see {log}"
    cpu = cpu_seconds() - before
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
    return 0 if all([run(name, arguments.seconds) for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
