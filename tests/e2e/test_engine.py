"""The store and the scheduler as a user meets them, and under faults."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest
import servers
from conftest import Kiln
from small_library import BUILD, SmallLibrary, processes_in, spans

# Set it to 200 for the long run.
KILLS = int(os.environ.get("TORCHKILN_TEST_KILLS", "12"))


@pytest.fixture
def library(kiln, tmp_path):
    """Built once, so `kiln`'s store is warm and `good` holds the right bytes."""
    built = SmallLibrary(tmp_path / "library")
    built.build(kiln)
    built.good = built.bytes
    return built


def slow_compiler(folder, script):
    """Variables under which gcc runs `script` before it assembles."""
    folder.mkdir()
    real = shutil.which("as")
    (folder / "as").write_text(
        f'#!/bin/sh\ncase "$*" in *--version*) ;; *) {script};; esac\nexec {real} "$@"\n'
    )
    (folder / "as").chmod(0o755)
    return {"COMPILER_PATH": str(folder)}


def test_cache_info_verify_and_trim(kiln, library):
    info = json.loads(kiln("cache", "info", "--json").stdout)
    assert info["path"] == str(kiln.store)
    assert info["entries"] == sum(table["entries"] for table in info["tables"].values()) > 0
    assert "0 damaged" in kiln("cache", "verify").stdout
    blob = next(kiln.store.glob("blob-1/*/*"))
    blob.write_bytes(b"rubbish")
    assert json.loads(kiln("cache", "verify", "--json", status=1).stdout)["damaged"] == [str(blob)]
    kiln("cache", "verify")
    trimmed = json.loads(kiln("cache", "trim", "--max-size", "20K", "--json").stdout)
    assert 0 < trimmed["size_bytes"] <= 20 << 10
    kiln("cache", "trim", "--max-size", "lots", status=2)
    library.build(kiln, env={"TORCHKILN_CACHE_SIZE": "40K"})
    assert json.loads(kiln("cache", "info", "--json").stdout)["size_bytes"] <= 40 << 10


@pytest.mark.parametrize(
    ("options", "env", "named"),
    [
        (["-j", "-3"], {}, "-j -3"),
        ([], {"MAX_JOBS": "4x"}, "MAX_JOBS=4x"),
        (["--memory", "8"], {}, "3500M"),
        (["--trace", "/"], {}, "--trace"),
        (["--executor", "pbs"], {}, "slurm"),
        ([], {"TORCHKILN_CACHE_SIZE": "big"}, "TORCHKILN_CACHE_SIZE"),
    ],
)
def test_bad_settings_are_named(kiln, options, env, named):
    assert named in kiln("run", *options, "--", "true", env=env, status=2).stderr


def test_jobs_come_from_the_flag_before_the_environment(kiln, tmp_path):
    library, trace = SmallLibrary(tmp_path / "library", 6), tmp_path / "trace.json"
    steps = library.build(kiln, "-j1", "--trace", trace, env={"MAX_JOBS": "5"})
    ran = [span for span in spans(trace) if span["outcome"] == "ran"]
    assert len(ran) == steps["run"]
    assert {span["tid"] for span in ran} == {1}
    assert "5 jobs" in kiln("run", "-v", "--", "true", env={"MAX_JOBS": "5"}).stderr


def test_verbose_says_why_each_step_ran(kiln, library):
    (library.folder / "f1.c").write_text("int changed;\n")
    library.build(kiln, "-v")
    assert "f1.c has changed" in library.said
    assert "f2.c" not in library.said


def test_a_log_gets_plain_progress_lines(kiln, tmp_path):
    library = SmallLibrary(tmp_path / "library", 1)
    library.build(kiln, env=slow_compiler(tmp_path / "bin", "sleep 2.5"))
    assert " left: compile " in library.said
    assert "\x1b" not in library.said
    assert "\r" not in library.said


def test_any_file_of_the_store_may_be_damaged(kiln, library):
    chance = random.Random(1)
    for _ in range(6):
        for file in sorted(path for path in kiln.store.rglob("*") if path.is_file()):
            if file.is_symlink() or "shims" in str(file.relative_to(kiln.store)):
                continue
            data = bytearray(file.read_bytes())
            if data and chance.random() < 0.4:
                at = chance.randrange(len(data))
                data[at] ^= 1 << chance.randrange(8)
                file.write_bytes(data[:at] if chance.random() < 0.5 else data)
        library.build(kiln)
        assert library.bytes == library.good
    assert library.build(kiln)["run"] == 0


@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_a_store_that_cannot_be_written_costs_one_warning(kiln, library, tmp_path, fault):
    bwrap = [servers.program("bwrap"), "--dev-bind", "/", "/"]
    if subprocess.run([*bwrap, "true"], capture_output=True).returncode != 0:
        pytest.skip("bubblewrap cannot mount here")
    mount = {"read-only": ["--ro-bind", kiln.store], "full": ["--size", "16384", "--tmpfs"]}[fault]
    (library.folder / "f0.c").write_text((library.folder / "f0.c").read_text() + "// Edited.\n")
    (library.folder / "small.so").unlink()
    command = [*bwrap, *mount, kiln.store, kiln.program, "run", "--", "sh", "-c", BUILD]
    result = subprocess.run(
        command, env=kiln.env, cwd=library.folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("warning:") == 1, result.stderr
    assert (library.folder / "small.so").read_bytes() == library.good


def test_eight_builds_share_a_store_that_is_being_trimmed(library, tmp_path):
    kiln = Kiln(tmp_path / "store")
    builds = [SmallLibrary(tmp_path / str(number)) for number in range(8)]
    processes = [build.start(kiln) for build in builds]
    while any(process.poll() is None for process in processes):
        kiln("cache", "trim", "--max-size", "30K")
    for build, process in zip(builds, processes, strict=True):
        build.finish(process)
        assert build.bytes == library.good
        assert "warning" not in build.said
    kiln("cache", "verify")


@pytest.mark.parametrize("jump", ["+400d", "-400d"])
def test_a_clock_that_jumps_gives_no_stale_result(kiln, library, jump):
    """Only the program's clock moves, so files seem far older or newer than they are."""
    command = [servers.program("faketime"), "--exclude-monotonic", "-m", "-f", jump, kiln.program]
    for value in "1234":
        (library.folder / "main.c").write_text(f"int main(void) {{ return {value}; }}\n")
        script = "gcc -c main.c && gcc main.o && ./a.out"
        env = {**kiln.env, "NO_FAKE_STAT": "1"}
        result = subprocess.run(
            [*command, "run", "--", "sh", "-c", script], env=env, cwd=library.folder
        )
        assert result.returncode == int(value)
    (library.folder / "main.c").unlink()
    library.build(kiln)
    assert library.bytes == library.good


def test_ctrl_c_keeps_finished_work(kiln, tmp_path):
    library = SmallLibrary(tmp_path / "library", 6)
    hold = tmp_path / "hold"
    env = slow_compiler(
        tmp_path / "bin", f"mkdir {tmp_path}/first || while test -e {hold}; do sleep 1; done"
    )
    hold.touch()
    process = library.start(kiln, env=env)
    servers.wait_until(lambda: list(library.folder.glob("*.o")), "the first object")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    servers.wait_until(lambda: not processes_in(kiln.store, library.folder), "the steps to end", 10)
    assert list((kiln.store / "tmp").iterdir()) == []
    hold.unlink()
    assert library.build(kiln, env=env)["cached"] >= 2


def test_steps_do_not_outlive_a_killed_program(kiln, tmp_path):
    library = SmallLibrary(tmp_path / "library")
    process = library.start(
        kiln, env=slow_compiler(tmp_path / "bin", f"touch {tmp_path}/began; sleep 100")
    )
    servers.wait_until((tmp_path / "began").exists, "a step")
    assert processes_in(kiln.store, library.folder)
    process.kill()
    servers.wait_until(lambda: not processes_in(kiln.store, library.folder), "the steps to end", 10)
    process.communicate()


def test_seeded_kills_never_give_a_wrong_result(library, tmp_path):
    started = time.monotonic()
    library.build(Kiln(tmp_path / "timing"))
    length = time.monotonic() - started
    for seed in range(KILLS):
        chance = random.Random(seed)
        kiln = Kiln(tmp_path / f"store-{seed}")
        process = library.start(kiln)
        time.sleep(chance.uniform(0, length))
        victim = (
            process.pid
            if seed % 2
            else chance.choice(processes_in(kiln.store, library.folder) or [process.pid])
        )
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        process.communicate()
        if process.returncode == 0:
            assert (library.folder / "small.so").read_bytes() == library.good, seed
        folders = kiln.store, library.folder
        servers.wait_until(lambda folders=folders: not processes_in(*folders), "strays to end", 20)
        kiln("cache", "verify")
        library.build(kiln)
        assert library.bytes == library.good, seed
        assert list((kiln.store / "tmp").iterdir()) == [], seed


def test_the_report_shows_names_and_output_as_text_in_a_browser(kiln, tmp_path):
    name = "<img src=x> caf\udce9 &amp;.c"
    (tmp_path / name).write_text("int fine;\n")
    (tmp_path / "bad.c").write_text('#error "</pre><script>document.title=1</script>"\n')
    page = tmp_path / "report.html"
    kiln(
        "run",
        "--report",
        page,
        "--",
        "sh",
        "-c",
        'gcc -c "$0"; gcc -c bad.c',
        name,
        cwd=tmp_path,
        status=1,
    )
    browser = [servers.program("chromium"), "--headless", "--no-sandbox", "--disable-gpu"]
    browser += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser += [
        "--no-proxy-server",
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(browser, capture_output=True, text=True, timeout=120).stdout
    assert "&lt;img src=x&gt; caf\ufffd &amp;amp;.c</td>" in dom
    assert "&lt;/pre&gt;&lt;script&gt;" in dom
    assert "<img" not in dom
    assert "<script" not in dom
    assert dom.count("<svg") == 2
    assert "<rect" in dom
