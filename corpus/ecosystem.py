"""Builds real packages from their sdists and holds the results to account: `make ecosystem`.

Each must build with no fallback, be reused when built again, and import. Where there is a GPU, it
is then compared with plain Torch or runs its own tests. A second run resumes from the store.
"""

from __future__ import annotations

import argparse
import sys
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "bench"))

import ecosystem_table  # noqa: E402
from gpu import gpu_arch  # noqa: E402
from package_trial import PackageTrial, Result  # noqa: E402
from packages import PACKAGES, Package  # noqa: E402
from workloads import download_sdist  # noqa: E402


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help="default: all of packages.py")
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "torchkiln")
    parser.add_argument("--sdists", type=Path, default=HERE.parent / "build" / "bench" / "sdists")
    parser.add_argument("--arch", help="as for `torchkiln build`; default: this GPU's, else 9.0")
    parser.add_argument("--output", type=Path, default=HERE.parent / "build" / "ecosystem")
    parser.add_argument("--at-once", type=int, default=1, help="how many packages; default: 1")
    parser.add_argument("--verify", action="store_true", help="build all kernels, and verify each")
    parser.add_argument("--no-verify", action="store_true", help="skip the unpruned builds")
    parser.add_argument("--record", action="store_true", help="put the results into the docs")
    arguments = parser.parse_args()
    known = [package.name for package in PACKAGES]
    for name in arguments.packages:
        if name not in known:
            parser.error(f"{name} is not in packages.py, which has {', '.join(known)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    gpu = gpu_arch()

    def try_package(package: Package, needed: list[Future[Result]]) -> Result:
        wait(needed)
        if arguments.verify:
            package = replace(package, verify=True, on_demand=False)
        if arguments.no_verify:
            package = replace(package, verify=False)
        sdist = download_sdist(arguments.sdists.resolve(), package.name, package.version)
        folder = arguments.output.resolve() / package.name
        trial = PackageTrial(package, arguments.program.resolve(), sdist, folder)
        result = trial.run(arguments.arch or gpu or "9.0", has_gpu=gpu is not None)
        print(ecosystem_table.row(package.name, result), flush=True)
        if result.failure:
            print(f"  See {trial.log}", flush=True)
        if arguments.record:
            ecosystem_table.record(package.name, result)
        return result

    by_name = {package.name: package for package in PACKAGES}
    trials: dict[str, Future[Result]] = {}

    def start(name: str) -> Future[Result]:
        if name not in trials:
            needed = [start(other) for other in by_name[name].needs]
            trials[name] = pool.submit(try_package, by_name[name], needed)
        return trials[name]

    print(ecosystem_table.HEADING, flush=True)
    with ThreadPoolExecutor(arguments.at_once) as pool:
        for name in arguments.packages or by_name:
            start(name)
    wrong = [name for name in trials if not as_expected(by_name[name], trials[name].result())]
    if wrong:
        print(f"FAILED: {', '.join(wrong)}")
    return 1 if wrong else 0


def as_expected(package: Package, result: Result) -> bool:
    if package.stops_with:
        return not result.builds and package.stops_with in result.failure
    return not result.failure and result.fallbacks == 0


if __name__ == "__main__":
    sys.exit(main())
