"""A few tiny sources, built side by side under `torchkiln run`, for tests of the engine."""

import json
import subprocess
from pathlib import Path

BUILD = """
for source in *.c; do gcc -O1 -fPIC -c "$source" & jobs="$jobs $!"; done
for job in $jobs; do wait "$job" || exit; done
gcc -shared *.o -o small.so
"""


class SmallLibrary:
    def __init__(self, folder, sources=4):
        self.folder = folder
        folder.mkdir(parents=True)
        for number in range(sources):
            (folder / f"f{number}.c").write_text(
                f"int f{number}(int x) {{ return x * {number}; }}\n"
            )

    def start(self, kiln, *options, env=None):
        for output in self.folder.glob("*.*o"):
            output.unlink()
        return subprocess.Popen(
            [kiln.program, "run", "--json", *map(str, options), "--", "sh", "-c", BUILD],
            env={**kiln.env, "no_proxy": "127.0.0.1", **(env or {})},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        """Returns the counts of steps, and keeps what was said and built."""
        out, self.said = process.communicate(timeout=200)
        assert process.returncode == 0, self.said
        self.bytes = (self.folder / "small.so").read_bytes()
        return json.loads(out.splitlines()[-1])["steps"]

    def build(self, kiln, *options, env=None):
        return self.finish(self.start(kiln, *options, env=env))


def spans(trace):
    """The stretches of work in a --trace file, each with its arguments merged in."""
    events = json.loads(trace.read_text())["traceEvents"]
    return [{**event, **event["args"]} for event in events if event["ph"] == "X"]


def processes_in(*folders):
    """Live processes whose working folder is in one of these."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if any(link.readlink().is_relative_to(folder) for folder in folders):
                found.append(int(link.parent.name))
        except OSError:
            continue
    return found
