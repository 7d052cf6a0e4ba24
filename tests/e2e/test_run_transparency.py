"""A command cannot tell that it is under `torchkiln run`, nor can whoever started it."""

import contextlib
import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from python_projects import write

SOURCE = "int f(void) { return 1; }\n"
COUNTER = """
import signal, sys, time
for number in map(int, sys.argv[1:]):
    signal.signal(number, lambda got, _: print(got, flush=True))
print("ready", flush=True)
sys.stdin.readline()
"""
# A compiler that gives its process id, and compiles once the file `go` is there.
SLOW_COMPILER = """\
#!/bin/sh
case "$*" in *slow.c*) echo $$ > pid.new && mv pid.new pid; until [ -e go ]; do sleep 0.05; done
esac
exec {gcc} "$@"
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


@contextlib.contextmanager
def started(kiln, *arguments, env=None, **options):
    """As a job of its own, like a shell's."""
    with subprocess.Popen(
        [kiln.program, *map(str, arguments)],
        env={**kiln.env, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=os.setpgrp,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def slow_compiler(tmp_path):
    script = SLOW_COMPILER.format(gcc=shutil.which("gcc"))
    write(tmp_path, {"slow.c": SOURCE, "bin/gcc": script})
    (tmp_path / "bin/gcc").chmod(0o755)
    return {"CC": str(tmp_path / "bin/gcc")}


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("prefix", ["", "import os; os.setpgrp()"])
def test_each_signal_reaches_the_command_once(warm_kiln, send, prefix):
    numbers = [signal.SIGINT, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]
    numbers = list(map(int, [*numbers, signal.SIGUSR1, signal.SIGTSTP, signal.SIGWINCH]))
    with started(warm_kiln, "run", "--", sys.executable, "-c", prefix + COUNTER, *numbers) as run:
        run.stdout.readline()
        for number in numbers:
            send(run.pid, number)
            assert int(run.stdout.readline()) == number
            time.sleep(0.1)
        assert run.communicate("\n")[0] == ""
        assert run.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_the_signal_that_ends_the_command_is_in_our_status_and_the_report(warm_kiln, number):
    script = f"ulimit -c 0; kill -{int(number)} $$"
    result = warm_kiln("run", "--json", "--", "sh", "-c", script, status=128 + number)
    assert json.loads(result.stdout)["status"] == 128 + number


def test_the_command_inherits_what_we_did(warm_kiln):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (500, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    show = ["grep", "-hE", "^(SigIgn|SigBlk|Max open)", "/proc/self/status", "/proc/self/limits"]
    plain, ours = (
        subprocess.check_output([*prefix, *show], env=warm_kiln.env, preexec_fn=prepare)
        for prefix in ([], [warm_kiln.program, "run", "-j2", "--"])
    )
    assert ours == plain


@pytest.mark.parametrize("command", [("run", "--", "sh", "-c", "$CC -c slow.c"), ("LAUNCHER",)])
def test_ctrl_z_stops_the_compiles_too(kiln, tmp_path, slow_compiler, command):
    if command == ("LAUNCHER",):
        command = (slow_compiler["CC"], "-c", "slow.c")
    with started(kiln, *command, env=slow_compiler, cwd=tmp_path) as run:
        wait_until((tmp_path / "pid").exists)
        compiler = int((tmp_path / "pid").read_text())
        os.killpg(run.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        # A shell that has just forked waits, unstoppably, for its stopped child.
        wait_until(lambda: state_of(compiler) in "TD")
        (tmp_path / "go").touch()
        time.sleep(0.3)
        assert state_of(compiler) in "TD"
        os.killpg(run.pid, signal.SIGCONT)
        assert run.wait(60) == 0
    assert (tmp_path / "slow.o").exists()


def test_a_terminal_shows_progress_on_a_row_of_its_own(kiln, tmp_path, slow_compiler):
    ours, theirs = pty.openpty()
    env = {**slow_compiler, "TERM": "xterm"}
    script = "printf 'half a ' >&2; $CC -c slow.c; echo line >&2"
    shown = b""
    with started(kiln, "run", "--", "sh", "-c", script, env=env, cwd=tmp_path, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                shown += part
                if re.search(rb"\[\d+/\d+\].*slow\.c", shown):
                    (tmp_path / "go").touch()
    assert re.findall(rb"\x1b\[([\d;]*)r", shown)[-1] == b""  # The whole screen scrolls again.
    assert b"half a line" in re.sub(rb"\x1b7.*?\x1b8|\x1bD\x1b\[A", b"", shown)


def test_a_caller_in_other_mounts_compiles_the_files_that_it_sees(kiln, tmp_path):
    write(tmp_path, {"a/f.c": "int outside;\n", "b/f.c": "int inside;\n"})
    inner = "bwrap --dev-bind / / --bind $PWD/b $PWD/a gcc -c a/f.c -o inner.o"
    result = kiln("run", "--json", "--", "sh", "-c", f"gcc -c a/f.c && {inner}", cwd=tmp_path)
    assert b"inside" in (tmp_path / "inner.o").read_bytes()
    assert b"outside" in (tmp_path / "f.o").read_bytes()
    assert json.loads(result.stdout)["steps"]["fallback"] == 0


@pytest.mark.parametrize(
    "prefix", ["umask 077;", "nice -n 3", "ionice -c 3", "taskset -c {core}", "ulimit -t 999;"]
)
def test_a_compiler_runs_in_its_callers_context(kiln, tmp_path, prefix):
    report = "umask; nice; ionice; grep Cpus_allowed: /proc/self/status; ulimit -t"
    wrapper = f'#!/bin/sh\ncase "$*" in *f.c*) ({report}) >> {tmp_path}/seen; esac\n'
    write(tmp_path, {"f.c": SOURCE, "bin/cc": wrapper + f'exec {shutil.which("gcc")} "$@"\n'})
    (tmp_path / "bin/cc").chmod(0o755)
    prefix = prefix.format(core=min(os.sched_getaffinity(0)))
    script = f"{prefix} sh -c '{report}; $CC -c f.c && $CC -r f.c -o linked'"
    result = kiln("run", "--", "sh", "-c", script, env={"CC": f"{tmp_path}/bin/cc"}, cwd=tmp_path)
    assert set((tmp_path / "seen").read_text().splitlines()) == set(result.stdout.splitlines())
    mask = int(result.stdout.split()[0], 8)
    assert {(tmp_path / name).stat().st_mode & mask for name in ("f.o", "linked")} == {0}


def test_a_niced_call_still_has_our_options_cache_and_totals(kiln, tmp_path):
    write(tmp_path, {"f.c": SOURCE})
    command = ("run", "--json", "--no-prune", "--", "nice", "gcc", "-c", "f.c")
    ran = json.loads(kiln(*command, cwd=tmp_path).stdout)["steps"]["run"]
    again = kiln(*(word for word in command if word != "nice"), cwd=tmp_path)
    assert ran > 0
    assert json.loads(again.stdout)["steps"] == {"run": 0, "cached": ran, "fallback": 0}


@pytest.mark.parametrize("link", ["-shared -flto=jobserver", "-r -flinker-output=nolto-rel"])
def test_an_lto_link_reaches_makes_jobserver(kiln, tmp_path, link):
    makefile = (
        f"p: f.o g.o\n\t+gcc {link} -flto-partition=1to1 $^ -o p\n"
        "%.o: %.c\n\tgcc -flto=jobserver -fPIC -c $<\n"
    )
    write(tmp_path, {"Makefile": makefile, "f.c": SOURCE, "g.c": SOURCE.replace("f(", "g(")})
    assert kiln("run", "--", "sh", "-c", "make -s -j3 2>&1", cwd=tmp_path).stdout == ""
    assert b" T g\n" in subprocess.check_output(["nm", "p"], cwd=tmp_path)


def test_an_enclosing_make_sets_the_job_count(kiln, tmp_path):
    write(tmp_path, {"Makefile": f"all:\n\t+{kiln.program} run -v -- true\n", "torchkiln.toml": ""})
    (tmp_path / "torchkiln.toml").write_text("jobs = 9\n")
    made = subprocess.run(["make", "-sj3"], cwd=tmp_path, env=kiln.env, capture_output=True)
    assert made.stderr.startswith(b"3 jobs")


def test_a_configured_folder_outlives_the_store(kiln, tmp_path):
    lists = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nadd_library(f f.c)\n"
    write(tmp_path, {"CMakeLists.txt": lists, "f.c": SOURCE})
    kiln("run", "--", "cmake", "-B", "build", cwd=tmp_path)
    shutil.rmtree(kiln.store)
    subprocess.run(["cmake", "--build", "build"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "build/libf.a").exists()
