"""--executor slurm, against real Slurm daemons."""

import json
import shlex
import signal
import subprocess

import pytest
import servers
from conftest import PROGRAM, Kiln
from small_library import SmallLibrary, spans

SPREAD = ["--executor", "slurm", "--slurm-nodes", "2", "--slurm-threshold", "0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with servers.slurm(tmp_path_factory.mktemp("slurm")) as running:
        yield running


def on_cluster(cluster, folder, *before):
    """A torchkiln with an empty store that can reach the cluster."""
    folder.mkdir()
    kiln = Kiln(folder / "store")
    kiln.program = folder / "torchkiln"
    kiln.program.write_text(
        f'#!/bin/sh\nexec {shlex.join([*cluster.enter, *before, str(PROGRAM)])} "$@"\n'
    )
    kiln.program.chmod(0o755)
    kiln.env = {name: value for name, value in kiln.env.items() if not name.startswith("SLURM")}
    kiln.env.update(cluster.env)
    return kiln


def nodes_used(trace):
    return {span["node"] for span in spans(trace) if span["outcome"] == "ran"} - {""}


def wait_for_empty_queue(cluster):
    servers.wait_until(lambda: cluster("squeue", "-h", "-t", "PD,R") == "", "the job to end")


@pytest.mark.parametrize("before", [[], ["salloc", "-N2", "-n4", "--mem-per-cpu=900"]])
def test_two_nodes_give_the_bytes_of_a_local_build(cluster, kiln, tmp_path, before):
    here, there = SmallLibrary(tmp_path / "here", 8), SmallLibrary(tmp_path / "there", 8)
    here.build(kiln)
    spread = on_cluster(cluster, tmp_path / "kiln", *before)
    there.build(spread, *SPREAD, "--trace", tmp_path / "trace.json")
    assert there.bytes == here.bytes
    assert nodes_used(tmp_path / "trace.json") == {"n1", "n2"}
    assert there.said.count("Granted job allocation") == 1
    assert "warning" not in there.said
    wait_for_empty_queue(cluster)


def test_short_steps_take_no_allocation(cluster, tmp_path):
    library = SmallLibrary(tmp_path / "library")
    library.build(on_cluster(cluster, tmp_path / "kiln"), "--executor", "slurm")
    assert "allocation" not in library.said


def test_a_wish_that_slurm_refuses_is_bad_input(cluster, tmp_path):
    kiln = on_cluster(cluster, tmp_path / "kiln")
    said = kiln("run", *SPREAD, "--slurm-partition", "nowhere", "--", "true", status=2).stderr
    assert "invalid partition" in said
    assert "--executor slurm" in kiln("run", "--slurm-nodes", "2", "--", "true", status=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_build_releases_its_allocation(cluster, tmp_path, how):
    kiln = on_cluster(cluster, tmp_path / "kiln")
    library = SmallLibrary(tmp_path / "library", 1)
    command = [kiln.program, "run", *SPREAD, "--", "sh", "-c", "gcc -c f0.c; exec sleep 100"]
    with subprocess.Popen(command, env=kiln.env, cwd=library.folder) as process:
        servers.wait_until((library.folder / "f0.o").exists, "the object")
        assert "torchkiln" in cluster("squeue", "-h", "-t", "R", "-o", "%j")
        process.send_signal(how)
    wait_for_empty_queue(cluster)


def test_losing_a_node_halfway_changes_nothing(cluster, kiln, tmp_path):
    """The last to use the cluster, which it leaves one node short."""
    here, there = SmallLibrary(tmp_path / "here", 40), SmallLibrary(tmp_path / "there", 40)
    here.build(kiln)
    spread = on_cluster(cluster, tmp_path / "kiln")
    process = there.start(spread, *SPREAD, "--trace", tmp_path / "trace.json")
    servers.wait_until(lambda: len(list(there.folder.glob("*.o"))) >= 6, "the first objects")
    cluster.kill_slurmd("n2")
    there.finish(process)
    assert there.bytes == here.bytes
    assert nodes_used(tmp_path / "trace.json") == {"n1", "n2"}
    assert there.said.count("node n2 gets no more steps") == 1


def test_the_replay_spreads_sources_but_not_the_stages_of_one(tmp_path):
    replay = PROGRAM.with_name("replay_trace")
    if not replay.exists():
        pytest.skip("replay_trace is built with the unit tests")
    stages = [(f"{n}.cu", kind, True, 10) for n in range(4) for kind in ("cicc", "ptxas")]
    events, now = [], 0
    for subject, kind, portable, seconds in [*stages, ("a.so", "link", False, 3)]:
        args = {"subject": subject, "detail": "", "outcome": "ran", "portable": portable}
        args.update(memory_bytes=0, waited_seconds=0)
        events.append({"ph": "X", "cat": kind, "ts": now, "dur": seconds * 1e6, "args": args})
        now += seconds * 1e6
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    table = subprocess.check_output(
        [replay, tmp_path / "trace.json", "1", "0.5", "1", "64"], text=True
    )
    assert "| 1 | 87.0 s | 83.0 s |\n| 64 | 24.0 s | 23.0 s |" in table
