"""Compares build times in one run, on the same cores, flags and architectures: `make bench`.

Everything takes hours on two cores, so workloads, tools and scenarios can be chosen. Each workload
that is run replaces its figures in bench/results.json and docs/performance.md.
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import report
from peers import PEERS, Peer, install_caches
from workloads import ARCHS, ROOT, SCENARIOS, SDISTS, Project, Setup

TOOLS = ("torchkiln", "no-prune", *PEERS)
WORKLOADS = ("example", *SDISTS)
RESULTS = ROOT / "bench" / "results.json"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--archs", nargs="+", default=ARCHS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "torchkiln")
    parser.add_argument("--sdists", type=Path, default=ROOT / "build" / "bench" / "sdists")
    return parser.parse_args()


def measure_tool(
    arguments: argparse.Namespace, workload: str, tool: str, folder: Path
) -> dict[str, Any]:
    setup = Setup(
        arguments.program.resolve(), arguments.jobs, arguments.archs, arguments.sdists.resolve()
    )
    project = Project(setup, workload, folder)
    peer = Peer(tool, ROOT / "build" / "bench" / "caches", folder) if tool in PEERS else None
    if peer and peer.launcher:
        install_caches(ROOT / "build" / "bench" / "caches")
    figures: dict[str, Any] = {}
    if project.is_example and tool == "plain":
        figures["floor"] = asdict(project.build_floor())
    for scenario in SCENARIOS if project.is_example else SCENARIOS[:2]:
        if scenario != "cold" and scenario not in arguments.scenarios:
            continue
        if (tool, scenario, project.is_example) == ("plain", "unchanged", False):
            continue  # Without a cache it is the cold build again.
        if tool == "no-prune" and scenario != "cold":
            continue  # It is here to show what pruning gains, and that the GPU code is the same.
        project.enter(scenario)
        details: dict[str, Any] = {}
        if peer:
            usage = project.build_with_peer(peer)
        else:
            usage, details = project.build_with_torchkiln(prune=tool == "torchkiln")
        figures[scenario] = {**asdict(usage), **details}
        print(f"{workload}, {tool}, {scenario}: {report.describe(figures[scenario])}", flush=True)
    return figures


def faults(tools: dict[str, Any]) -> list[str]:
    found = []
    for scenario, ours in tools.get("torchkiln", {}).items():
        plain = tools.get("no-prune", {}).get(scenario)
        if ours["steps"]["fallback"] != 0:
            found.append(f"{scenario}: a source fell back to a plain compile")
        if plain and plain["gpu_code"] != ours["gpu_code"]:
            found.append(f"{scenario}: the GPU code differs with and without pruning")
    return found


def main() -> None:
    arguments = parse_arguments()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    (ROOT / "build").mkdir(exist_ok=True)
    for workload in arguments.workloads:
        tools = {}
        for tool in arguments.tools:
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                tools[tool] = measure_tool(arguments, workload, tool, Path(folder))
        if found := faults(tools):
            raise SystemExit("\n".join(f"{workload}, {fault}" for fault in found))
        results[workload] = {"jobs": arguments.jobs, "archs": arguments.archs, "tools": tools}
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    report.write(results, ROOT / "docs")


if __name__ == "__main__":
    main()
