"""Looks for programs that pruning changes: `make campaign`. docs/pruning.md describes it.

Run it again to go on where it stopped. It fails if a program differs or a planted fault is missed.
"""

from __future__ import annotations

import argparse
import itertools
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import classes
import faults
import lookup
import others
import real
import registration
from draft import Draft
from trial import Program, Setting, Trial, Verdict, digest

T = TypeVar("T")
Batch = tuple[Setting, list[Program]]
PROBES = (*lookup.PROBES, *classes.PROBES, *registration.PROBES)
# How many programs of each kind a full run takes: generated over a library, or written by others.
KINDS = {
    "invented": 20_500,
    "over-libstdc++": 100,
    "over-c10": 20,
    "over-pybind11": 10,
    "over-thrust": 20,
    "by-libstdc++": 1000,
    "by-googletest": 6,
    "by-fmt": 2,
    "by-pybind11": 2,
}
BATCH = {"invented": 250}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART[=COUNT]", help=f"default: {' '.join(KINDS)} faults"
    )
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--output", type=Path, help="default: BUILD/campaign/work")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compilers", default="g++ clang++", help="for invented libraries")
    parser.add_argument("--fault", action="append", help="plant only this one")
    arguments = parser.parse_args()
    arguments.output = (arguments.output or arguments.build / "campaign" / "work").resolve()
    arguments.counts = {}
    for part in arguments.parts or [*KINDS, "faults"]:
        name, _, count = part.partition("=")
        if name not in (*KINDS, "faults") or not (count or "0").isdecimal():
            parser.error(f"{part} is not one of {', '.join(KINDS)} and faults, with a count")
        arguments.counts[name] = int(count or KINDS.get(name, KINDS["invented"]))
    return arguments


def in_order(tasks: Iterable[Callable[[], T]], jobs: int) -> Iterator[T]:
    """Their results, with a few of them running ahead."""
    with ThreadPoolExecutor(jobs) as pool:
        running: deque[Future[T]] = deque()
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) == jobs:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def generate(kind: str, seed: int) -> Iterator[Program]:
    """Programs without end, of which no two are the same."""
    seen = set()
    for number in itertools.count():
        draft = Draft(number, seed)
        if kind == "invented":
            draft.pick(*PROBES)(draft)
        else:
            for _ in range(3):
                real.probe(draft, real.LIBRARIES[kind.removeprefix("over-")])
        program = draft.finish()
        if (key := digest(program.text.replace(program.tag, ""))) not in seen:
            seen.add(key)
            yield program


class Campaign:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.output: Path = arguments.output
        self.pruner: Path = arguments.build / "campaign" / "campaign_prune"
        self.judge: Path = arguments.build / "campaign" / "campaign_judge"
        for folder in ("objects", "found", "sources"):
            (self.output / folder).mkdir(parents=True, exist_ok=True)

    def trial(self, setting: Setting, pruner: Path | None = None) -> Trial:
        return Trial(setting, pruner or self.pruner, self.judge, self.output / "objects")

    def generated(self, kind: str, count: int) -> Iterator[Batch]:
        programs = generate(kind, self.arguments.seed)
        compilers = self.arguments.compilers.split()
        for turn, start in enumerate(range(0, count, BATCH.get(kind, 10))):
            standard = ("-std=c++17", "-std=c++20")[turn % 2]
            setting = (
                Setting(compilers[turn // 2 % len(compilers)], (standard,), ("_/library.h",))
                if kind == "invented"
                else real.setting_for(kind.removeprefix("over-"), standard)
            )
            yield setting, list(itertools.islice(programs, min(BATCH.get(kind, 10), count - start)))

    def verdicts(self, kind: str, count: int) -> Iterator[tuple[Setting, Verdict]]:
        def judge(batch: Batch | others.Source) -> list[tuple[Setting, Verdict]]:
            setting, programs = batch.read() if isinstance(batch, others.Source) else batch
            return [(setting, verdict) for verdict in self.trial(setting).verdicts(programs)]

        batches: Iterator[Batch | others.Source] = self.generated(kind, count)
        if kind.startswith("by-"):
            batches = others.sources(kind.removeprefix("by-"), self.output / "sources")
        for results in in_order((partial(judge, batch) for batch in batches), self.arguments.jobs):
            yield from results
            count -= sum(verdict.outcome != "invalid" for _, verdict in results)
            if count <= 0:
                return

    def survey(self, kind: str, count: int) -> bool:
        outcomes: Counter[str] = Counter()
        for number, (setting, verdict) in enumerate(self.verdicts(kind, count)):
            outcomes[verdict.outcome] += 1
            if verdict.outcome in ("different", "fallback"):
                file = self.output / "found" / f"{verdict.outcome}-{kind}-{number}.ii"
                file.write_text(setting.headers + verdict.program.text, encoding="latin-1")
                command = f"{setting.compiler} {' '.join(setting.flags)}"
                file.with_suffix(".txt").write_text(f"{command}\n{verdict.detail}\n")
                if verdict.outcome == "different":
                    print(f"{file}: {verdict.detail.splitlines()[0]}", flush=True)
        names = ("deep", "cautious", "fallback", "different", "invalid")
        print(f"{kind}: {', '.join(f'{outcomes[name]} {name}' for name in names)}", flush=True)
        return outcomes["different"] == 0 and outcomes["deep"] + outcomes["cautious"] > 0

    def hunt(self, builder: faults.Builder, name: str, count: int) -> str:
        """The first of the invented programs that the fault makes differ, and how; or nothing."""
        pruner = builder.build(name)
        for setting, programs in self.generated("invented", count):
            sound, faulty = self.trial(setting), self.trial(setting, pruner)
            pairs = zip(programs, sound.prune(programs, "deep"), faulty.prune(programs, "deep"))
            touched = [program for program, ours, theirs in pairs if ours != theirs]
            for verdict in faulty.verdicts(touched):
                if verdict.outcome == "different":
                    return f"{verdict.program.tag}: {verdict.detail.splitlines()[0]}"
        return ""

    def plant_faults(self, count: int) -> bool:
        builder = faults.Builder(self.arguments.build, self.output / "faults")
        jobs, names = self.arguments.jobs, self.arguments.fault or list(faults.FAULTS)
        list(in_order((partial(builder.compile, f.read_text()) for f in builder.sources), jobs))
        hunts = in_order((partial(self.hunt, builder, name, count) for name in names), jobs)
        caught = 0
        for name, how in zip(names, hunts):
            caught += how != ""
            print(f"fault {name}: {f'caught by {how[:160]}' if how else 'MISSED'}", flush=True)
        print(f"faults: {caught} of {len(names)} caught", flush=True)
        return caught == len(names)


def main() -> int:
    arguments = parse_arguments()
    campaign = Campaign(arguments)
    results = [
        campaign.plant_faults(count) if kind == "faults" else campaign.survey(kind, count)
        for kind, count in arguments.counts.items()
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
