"""Runs the shell blocks of a tutorial as they are written."""

import re
import subprocess

from conftest import ROOT


def blocks_of(name):
    text = (ROOT / "docs" / f"tutorial-{name}.md").read_text()
    return re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_blocks(kiln, blocks, cwd, env=None):
    """In one shell, which stops at the first failure. Returns both streams, in their order."""
    env = {**kiln.env, **(env or {})}
    env["PATH"] = f"{kiln.program.parent}:{env['VIRTUAL_ENV']}/bin:{env['PATH']}"
    result = subprocess.run(
        ["bash", "-euc", "".join(blocks)],
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout
