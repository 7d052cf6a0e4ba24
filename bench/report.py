"""Writes the benchmark's tables into docs/performance.md, and its chart beside it."""

from __future__ import annotations

from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from peers import PEERS

BEGIN, END = "<!-- Written by `make bench`. -->\n", "<!-- End of what `make bench` writes. -->\n"
MIB = 1 << 20


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value < 1 else f"{value:.1f} s" if value < 10 else f"{value:.0f} s"


def describe(figures: dict[str, Any]) -> str:
    return (
        f"{seconds(figures['wall_seconds'])} wall, {seconds(figures['cpu_seconds'])} CPU, "
        f"{figures['peak_bytes'] // MIB} MiB"
    )


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |\n"


def table(workload: str, result: dict[str, Any]) -> str:
    tools = result["tools"]
    text = f"### {workload}\n\nFor `{';'.join(result['archs'])}`, with {result['jobs']} jobs.\n\n"
    text += row("Scenario", "Tool", "Wall", "CPU", "Peak memory", "Largest process", "Wall ÷ ours")
    text += row("---", "---", *["--:"] * 5)
    scenarios = dict.fromkeys(scenario for figures in tools.values() for scenario in figures)
    for scenario in scenarios:
        ours = tools.get("torchkiln", {}).get(scenario)
        for tool, by_scenario in tools.items():
            if figures := by_scenario.get(scenario):
                sampled = figures["wall_seconds"] >= 1
                text += row(
                    scenario,
                    tool,
                    seconds(figures["wall_seconds"]),
                    seconds(figures["cpu_seconds"]),
                    f"{figures['peak_bytes'] // MIB} MiB" if sampled else "",
                    f"{figures['largest_process_bytes'] // MIB} MiB" if sampled else "",
                    f"{figures['wall_seconds'] / ours['wall_seconds']:.1f}" if ours else "",
                )
    notes = []
    if cold := tools.get("torchkiln", {}).get("cold"):
        size, time = cold["largest_prune"]
        notes.append(f"Pruning the largest text, of {size / 1e6:.1f} MB, took {seconds(time)}.")
        if "no-prune" in tools:
            notes.append("The GPU code was byte for byte that of `no-prune`.")
    if absent := [peer for peer in PEERS if peer not in tools]:
        notes.append(f"Not in this run: {', '.join(absent)}.")
    return f"{text}\n{' '.join(notes)}\n\n"


def summary(results: dict[str, Any]) -> str:
    """Each figure is the best peer's divided by ours. A mean is given only over every workload."""
    ratios: dict[str, dict[str, float]] = {}
    for workload, result in results.items():
        tools = result["tools"]
        for scenario, ours in tools.get("torchkiln", {}).items():
            peers = [tools[peer][scenario] for peer in PEERS if scenario in tools.get(peer, {})]
            for clock in ("wall", "CPU") if scenario == "cold" else ("wall",):
                field = f"{clock.lower()}_seconds"
                if peers:
                    ratio = min(peer[field] for peer in peers) / ours[field]
                    ratios.setdefault(f"{scenario}, {clock} time", {})[workload] = ratio
    text = row("Times faster than the best peer", *results, "Geometric mean")
    text += row("---", *["--:"] * (len(results) + 1))
    for name, found in ratios.items():
        cells = [f"{found[workload]:.1f}" if workload in found else "" for workload in results]
        whole = len(found) == len(results)
        text += row(name, *cells, f"{geometric_mean(found.values()):.1f}" if whole else "")
    return text + "\n"


def chart(results: dict[str, Any]) -> str:
    """Cold wall time, each workload to its own scale."""
    parts, y = [], 10
    for workload, result in results.items():
        times = {tool: figures["cold"]["wall_seconds"] for tool, figures in result["tools"].items()}
        parts.append(
            f'<text x="10" y="{y + 14}" font-weight="bold">{escape(workload)}, cold</text>'
        )
        y += 24
        for tool, time in times.items():
            width = round(440 * time / max(times.values()))
            color = "#d9480f" if tool == "torchkiln" else "#868e96"
            parts.append(f'<text x="95" y="{y + 14}" text-anchor="end">{escape(tool)}</text>')
            parts.append(f'<rect x="105" y="{y}" width="{width}" height="18" fill="{color}"/>')
            parts.append(f'<text x="{width + 111}" y="{y + 14}">{seconds(time)}</text>')
            y += 24
        y += 10
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{y}" font-size="14" '
        'font-family="sans-serif">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def write(results: dict[str, Any], docs: Path) -> None:
    page = docs / "performance.md"
    before, rest = page.read_text().split(BEGIN)
    tables = "".join(table(workload, result) for workload, result in results.items())
    page.write_text(f"{before}{BEGIN}\n{summary(results)}{tables}{END}{rest.split(END)[1]}")
    (docs / "performance.svg").write_text(chart(results))
