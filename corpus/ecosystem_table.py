"""The table of docs/ecosystem.md. Each package has a row, which its latest recorded run wrote."""

from __future__ import annotations

from pathlib import Path
from threading import Lock

from package_trial import Result

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ecosystem.md"
HEADING = """\
| Package | Version | Builds | Imports | Fallbacks | `--verify` | On a GPU | Failure |
|---|---|---|---|--:|---|---|---|"""
writing = Lock()


def row(name: str, result: Result) -> str:
    on_gpu = ["Agrees with Torch"] if result.agrees_with_torch else []
    on_gpu += [f"Own tests: {result.tests_passed} pass"] if result.tests_passed else []
    cells = [
        name,
        result.version,
        ("On demand" if result.on_demand else "Yes") if result.builds else "No",
        "Yes" if result.imports else "No",
        str(result.fallbacks) if result.builds else "",
        "Passes" if result.verified else "",
        ". ".join(on_gpu),
        result.failure and "`" + result.failure.replace("`", "'").replace("|", "\\|") + "`",
    ]
    return f"| {' | '.join(cells)} |"


def record(name: str, result: Result) -> None:
    with writing:
        before, rest = PAGE.read_text().split(f"{HEADING}\n")
        table, after = rest.split("\n\n", 1)
        rows = {line.split()[1]: line for line in table.splitlines()} | {name: row(name, result)}
        table = "\n".join(rows[name] for name in sorted(rows))
        PAGE.write_text(f"{before}{HEADING}\n{table}\n\n{after}")
