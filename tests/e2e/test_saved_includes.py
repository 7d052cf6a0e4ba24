"""A new or edited source does not have its includes preprocessed again."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from python_projects import write

# Only a head of several megabytes is worth saving.
LARGE = f'inline const char* padding() {{ return "{"x" * (4 << 20)}"; }}\n#define VALUE 40\n'
MAIN = (
    '#include <large.h>\n#include "own.h"\n#include <cstdio>\nint main() {{ printf("%d", {}); }}\n'
)


@pytest.fixture
def build(kiln, tmp_path):
    write(tmp_path, {"include/large.h": LARGE})

    def build(folder, expression, *flags, own="", compiler="g++", options=()):
        """What the program prints, and whether its head came from the store."""
        folder = tmp_path / folder
        source = "a.cu" if compiler == "nvcc" else "a.cpp"
        write(folder, {source: MAIN.format(expression), "own.h": own, "build.ninja": ""})
        command = [compiler, "-I.", "-isystem", tmp_path / "include", *flags, "-MD", "-MF", "a.d"]
        command += ["-c", source, "-o", "a.o"]
        kiln("run", "--trace=trace.json", *options, "--", *command, cwd=folder)
        subprocess.run([compiler, "a.o", "-o", "a"], cwd=folder, check=True)
        events = json.loads((folder / "trace.json").read_text())["traceEvents"]
        runs = [event["name"] for event in events if event.get("cat") == "preprocess"]
        saved = all("after its includes" in run or "generated" in run for run in runs)
        return int(subprocess.check_output([folder / "a"])), saved

    return build


@pytest.mark.parametrize("compiler", ["g++", "nvcc"])
def test_another_module_gets_the_same_object_from_a_saved_head(build, tmp_path, compiler):
    def module(name, expression, **options):
        flags = [f"-DTORCH_EXTENSION_NAME={name}", "-g"]
        result = build(name, expression, *flags, compiler=compiler, **options)
        return *result, [(tmp_path / name / file).read_bytes() for file in ("a.o", "a.d")]

    assert module("one", "VALUE")[:2] == (40, False)
    value, saved, (ours, depfile) = module("two", "VALUE + __LINE__")
    assert (value, saved) == (44, True)
    value, saved, (fresh, listed) = module("two", "VALUE + __LINE__", options=["--verify"])
    assert not saved
    assert ours == fresh
    assert set(depfile.split()) == set(listed.split())


def test_all_that_the_head_read_or_missed_must_be_as_it_was(build, tmp_path):
    assert build("p", "VALUE") == (40, False)
    assert build("p", "VALUE + 1") == (41, True)
    # The command's own result must depend on the head's files too.
    write(tmp_path, {"include/large.h": LARGE.replace("40", "50")})
    assert build("p", "VALUE + 1") == (51, False)
    assert build("p", "VALUE + 2", own="#undef VALUE\n#define VALUE 60\n") == (62, False)
    assert build("p", "VALUE + 3") == (53, False)
    assert build("p", "VALUE + MORE", "-DMORE=4") == (54, False)
    write(tmp_path, {"p/large.h": LARGE.replace("40", "70")})
    assert build("p", "VALUE + 5") == (75, False)


def test_a_head_that_uses_the_module_name_is_for_that_module_alone(build):
    own = "const int kName = TORCH_EXTENSION_NAME;\n"
    assert build("p", "kName", "-DTORCH_EXTENSION_NAME=1", own=own) == (1, False)
    assert build("p", "kName + 10", "-DTORCH_EXTENSION_NAME=1", own=own) == (11, True)
    assert build("q", "kName", "-DTORCH_EXTENSION_NAME=2", own=own) == (2, False)


def test_a_source_that_needs_more_than_macros_is_preprocessed_whole(build):
    own = "const int kFirst = __COUNTER__;\n#define NEXT __COUNTER__\n"
    assert build("p", "kFirst", own=own) == (0, False)
    assert build("p", "NEXT", own=own) == (1, False)


def test_an_edited_torch_source_has_the_bytes_of_a_fresh_build(kiln, tmp_path):
    def build(number):
        source = f"""#include <c10/core/Scalar.h>

__global__ void fill(c10::Half* to) {{ *to = {number}; }}
void run(c10::Half* to) {{ TORCH_CHECK(to, "no ", {number}); fill<<<1, 1>>>(to); }}
"""
        write(tmp_path, {"k.cu": source})
        headers = Path(sysconfig.get_path("purelib"), "torch", "include")
        command = ["nvcc", "-arch=sm_90", "-g", "-lineinfo", "--expt-relaxed-constexpr"]
        command += ["-isystem", headers, "-c", "k.cu"]
        kiln("run", "--trace=trace.json", "--", *command, cwd=tmp_path)
        saved = (tmp_path / "trace.json").read_text().count("after its includes") > 0
        return saved, (tmp_path / "k.o").read_bytes()

    build(1)
    saved, edited = build(2)
    assert saved
    for table in [*kiln.store.glob("head-*"), *kiln.store.glob("manifest-*")]:
        shutil.rmtree(table)
    assert build(2) == (False, edited)
