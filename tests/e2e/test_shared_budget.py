"""Separate processes on one store keep within one budget of cores and memory."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from conftest import Kiln
from python_projects import write
from test_run_transparency import started, wait_until

MIB = 1 << 20
# Grows far beyond the guess for so small a source.
HUNGRY = """
import time
blocks = [b"x" * (8 << 20) for _ in range(25) if not time.sleep(0.02)]
time.sleep(0.3)
"""


def compiler_that(folder, action, names="abcdefgh"):
    """A gcc that does `action` before it assembles, and a source for each name."""
    script = f'#!/bin/sh\ncase "$*" in *--version*) ;; *) {action};; esac\n'
    write(folder, {"bin/as": script + f'exec {shutil.which("as")} "$@"\n'})
    write(folder, {f"{name}.c": f"int {name};\n" for name in names})
    (folder / "bin/as").chmod(0o755)
    return {"COMPILER_PATH": str(folder / "bin")}


def launch(stack, kiln, folder, name, flags, env):
    env = {**env, "TORCHKILN_LAUNCHER_FLAGS": flags}
    return stack.enter_context(started(kiln, "gcc", "-c", f"{name}.c", env=env, cwd=folder))


def resident_bytes(pids):
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return total * os.sysconf("SC_PAGESIZE")


def test_eight_processes_keep_within_one_memory_budget(kiln, tmp_path):
    write(tmp_path, {"hungry.py": HUNGRY, "pids": ""})
    hungry = f"{sys.executable} -S {tmp_path}/hungry.py & echo $! >> {tmp_path}/pids; wait"
    env = compiler_that(tmp_path, hungry)
    peak = 0
    with contextlib.ExitStack() as stack:
        calls = [launch(stack, kiln, tmp_path, n, "-j8 --memory 800M", env) for n in "abcdefgh"]
        while any(call.poll() is None for call in calls):
            peak = max(peak, resident_bytes((tmp_path / "pids").read_text().split()))
            time.sleep(0.01)
        assert [call.returncode for call in calls] == [0] * 8
    assert 200 * MIB < peak < 800 * MIB  # Each on its own, they would take 1.6 GiB.


def test_processes_share_their_job_count(kiln, tmp_path):
    env = compiler_that(tmp_path, f"echo + >> {tmp_path}/log; sleep 0.4; echo - >> {tmp_path}/log")
    with contextlib.ExitStack() as stack:
        calls = [launch(stack, kiln, tmp_path, name, "-j2", env) for name in "abcdef"]
        assert [call.wait(120) for call in calls] == [0] * 6
    log = (tmp_path / "log").read_text().split()
    assert max(2 * log[:end].count("+") - end for end in range(len(log))) == 2


def test_nobody_waits_for_another_store_or_for_a_suspended_or_killed_process(kiln, tmp_path):
    env = compiler_that(tmp_path, f"touch {tmp_path}/started; sleep 600")
    with contextlib.ExitStack() as stack:
        first = launch(stack, kiln, tmp_path, "a", "-j1", env)
        wait_until((tmp_path / "started").exists)
        assert launch(stack, Kiln(tmp_path / "other"), tmp_path, "b", "-j1", {}).wait(60) == 0
        (tmp_path / "started").unlink()
        second = launch(stack, kiln, tmp_path, "c", "-j1", env)
        time.sleep(1)
        assert not (tmp_path / "started").exists()
        first.send_signal(signal.SIGTSTP)
        wait_until((tmp_path / "started").exists)
        second.kill()
        assert launch(stack, kiln, tmp_path, "d", "-j1", {}).wait(60) == 0


def test_a_launcher_inside_a_step_takes_that_steps_place(kiln, tmp_path):
    inner = f"env -u COMPILER_PATH TORCHKILN_CACHE={kiln.store} TORCHKILN_LAUNCHER_FLAGS=-j1 "
    env = compiler_that(tmp_path, f"(cd {tmp_path} && {inner} {kiln.program} gcc -c b.c)")
    command = [kiln.program, "run", "-j1", "--", "gcc", "-c", "a.c"]
    subprocess.run(command, cwd=tmp_path, env={**kiln.env, **env}, timeout=60, check=True)
    assert (tmp_path / "b.o").exists()
