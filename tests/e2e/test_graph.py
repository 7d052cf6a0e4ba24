"""The order of work, its cancelling and its cost, with a compiler that only waits."""

import json
import os
import re
import shutil

import pytest

# A source that holds "nap N" takes N seconds, and one that holds "hold FILE" ends once that exists.
MOCK = """\
#!/bin/sh
for word; do
  case $word in
    --version) echo "gcc (mock) Free Software Foundation"; exit ;;
    -print-*) echo none; exit ;;
    -E) preprocess=1 ;;
    *.c | *.i) source=$word ;;
  esac
  [ "$last" = -o ] && out=$word
  last=$word
done
if [ "$preprocess" ]; then
  printf '#include <...> search starts here:\\nEnd of search list.\\n' >&2
  { echo "# 1 \\"$source\\""; cat "$source"; } >"$out"
  exit
fi
nap=$(sed -n 's/^nap //p' "$source")
hold=$(sed -n 's/^hold //p' "$source")
sleep "${nap:-0}"
if [ "$hold" ]; then
  echo $$ >>"$hold.waiting"
  until [ -e "$hold" ]; do sleep 0.05; done
fi
echo object >"$out"
"""
AWAIT = 'await() { for i in $(seq 1200); do eval "$1" && return; sleep 0.05; done; exit 9; }\n'


@pytest.fixture
def run(kiln, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "gcc").write_text(MOCK)
    (tmp_path / "bin" / "gcc").chmod(0o755)
    env = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{kiln.env['PATH']}"}

    def run_script(script, *options):
        return kiln("run", *options, "--", "bash", "-c", AWAIT + script, env=env, cwd=tmp_path)

    return run_script


def write_held(folder, count):
    for n in range(count):
        (folder / f"held{n}.c").write_text(f"hold {folder}/go\n{n}\n")


def traced(path):
    events = json.loads(path.read_text())["traceEvents"]
    return sorted((e for e in events if e["ph"] == "X"), key=lambda event: event["ts"])


def test_a_hit_does_not_wait_for_misses(run, tmp_path):
    write_held(tmp_path, 12)
    (tmp_path / "hit.c").write_text("nap 0\n")
    run("gcc -c hit.c")
    # The misses end only after the hit has.
    run(
        "for s in held*.c; do gcc -c $s & done; await 'test -e go.waiting'\n"
        "timeout 60 gcc -c hit.c || exit; touch go; wait",
        "-j1",
    )


def test_progress_counts_every_call_that_has_been_made(run, tmp_path):
    write_held(tmp_path, 16)
    result = run(
        "for s in held*.c; do gcc -c $s & done; await 'test -e go.waiting'\n"
        "sleep 4; touch go; wait",
        "-j1",
    )
    assert 32 in {int(total) for total in re.findall(r"\[\d+/(\d+)\]", result.stderr)}


def test_history_starts_the_longest_source_first(run, tmp_path):
    def edit(mark):
        for n in range(8):
            (tmp_path / f"short{n}.c").write_text(f"nap 0\n{n} {mark}\n")
        (tmp_path / "long.c").write_text(f"nap 3\n{mark}\n")

    edit("a")
    run("for s in short*.c long.c; do gcc -c $s; done")
    edit("b")
    write_held(tmp_path, 4)
    run(
        "for s in held*.c; do gcc -c $s & done; await 'test -e go.waiting'; sleep 1\n"
        "for s in short*.c long.c; do gcc -c $s & done; sleep 2; touch go; wait",
        "-j1",
        "--trace=trace.json",
    )
    subjects = [event["args"]["subject"] for event in traced(tmp_path / "trace.json")]
    assert next(name for name in subjects if not name.startswith("held")) == "long.c"


def test_a_killed_call_takes_its_compile_with_it_and_spares_an_equal_one(run, tmp_path):
    write_held(tmp_path, 1)
    run(
        "gcc -c held0.c -o first.o & first=$!; await 'test -s go.waiting'\n"
        "gcc -c held0.c -o second.o & second=$!\n"
        "kill $first; await '! kill -0 $(head -1 go.waiting)'; touch go; wait $second"
    )
    assert not (tmp_path / "first.o").exists()
    assert (tmp_path / "second.o").read_text() == "object\n"


def test_waiting_calls_take_no_threads(run, tmp_path):
    write_held(tmp_path, 120)
    result = run(
        "for s in held*.c; do gcc -c $s & done; await 'test -e go.waiting'; sleep 1\n"
        "ls /proc/$PPID/task | wc -l; touch go; wait",
        "-j2",
    )
    assert int(result.stdout) <= 20


def test_the_trace_joins_the_stages_of_a_source_and_the_link_to_its_objects(kiln, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(int* p) { *p = 1; }\n")
    nvcc = shutil.which("nvcc")
    script = "$CUDA_HOME/bin/nvcc -Xcompiler -fPIC -c k.cu -o k.o && g++ -shared k.o -o k.so"
    env = {"CUDA_HOME": os.path.dirname(os.path.dirname(nvcc))}
    kiln("run", "--arch=9.0", "--trace=t.json", "--", "sh", "-c", script, env=env, cwd=tmp_path)
    spans = traced(tmp_path / "t.json")
    kinds = {span["args"]["id"]: span["cat"] for span in spans}
    follows = {span["cat"]: {kinds[id] for id in span["args"]["follows"]} for span in spans}
    assert follows["cicc"] == {"prune"}
    assert "cicc" in follows["ptxas"]
    assert follows["link"] >= {"compile", "fatbinary"}
