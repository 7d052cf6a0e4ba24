"""What a kernel's author meets between an edit and a run."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from python_projects import KERNEL, MODULE, c_project, environment_like_ours, write
from tiny_kernel import write_kernel

NVCC = ["nvcc", "-arch=sm_90", "-c", "k.cu"]


@pytest.mark.parametrize("body", ["to[0] = form[0];", "to[0] = 1 }{"])
def test_a_typo_is_reported_by_the_first_pass(kiln, tmp_path, body):
    write(tmp_path, {"k.cu": f"#include <array>\n__global__ void k(float* to) {{ {body} }}\n"})
    plain = subprocess.run(NVCC, cwd=tmp_path, capture_output=True, text=True)
    ours = kiln("run", "--trace=trace.json", "--", *NVCC, cwd=tmp_path, status=plain.returncode)
    assert plain.stderr.splitlines()[0] in ours.stderr
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    failed = [event["cat"] for event in events if event.get("args", {}).get("outcome") == "failed"]
    assert len(failed) == len(set(failed)) > 0


def test_line_tables_name_the_real_file_unless_it_is_an_unpacked_sdist(kiln, tmp_path):
    def named():
        kiln(*NVCC, "--no-compress", "-lineinfo", cwd=tmp_path)
        return re.search(rb'\.file\s+\d+\s+"(.*k\.cu)"', (tmp_path / "k.o").read_bytes())[
            1
        ].decode()

    write(tmp_path, {"k.cu": KERNEL, "setup.py": ""})
    assert (tmp_path / "k.cu").samefile(named())
    write(tmp_path, {"PKG-INFO": ""})
    assert str(tmp_path) not in named()


def test_real_paths_reach_the_file_macro_and_debug_information(kiln, tmp_path):
    source = write(tmp_path, {"f.cpp": "const char* f() { return __FILE__; }\n"}) / "f.cpp"
    kiln("run", "--", "g++", "-g", "-c", source, cwd=tmp_path)
    assert bytes(tmp_path) not in (tmp_path / "f.o").read_bytes()
    kiln("run", "--real-paths", "--", "g++", "-g", "-c", source, cwd=tmp_path)
    assert bytes(source) + b"\0" in (tmp_path / "f.o").read_bytes()
    assert b"_kiln" not in (tmp_path / "f.o").read_bytes()


def test_only_sources_that_can_see_the_ops_id_are_given_it(warm_kiln, tmp_path):
    def given(changes):
        project = write_kernel(tmp_path / "kernel", changes)
        commands = warm_kiln.json("plan", project, "--arch", "9.0")["commands"][:-1]
        named = (c for c in commands if any("-DTORCH_EXTENSION_NAME" in a for a in c["argv"]))
        return {command["inputs"][0].rpartition("/")[2] for command in named}

    assert given({}) == {"binding.cpp"}
    headers = {
        "csrc/value.h": '#include "ns.h"\n',
        "csrc/ns.h": "namespace TORCH_EXTENSION_NAME {}",
    }
    assert given(headers) == {"binding.cpp", "answer.cu"}


def test_an_editable_build_shows_warnings_and_follows_edits(warm_kiln, tmp_path):
    python = environment_like_ours(tmp_path / "env")
    project = c_project(tmp_path / "project")
    for answer in (1, 2):
        source = (
            f"#warning look here\nchar* file = __FILE__;\nint answer(void) {{ return {answer}; }}"
        )
        write(project, {"answer.c": source})
        options = ["--python", python, "--backend", "cpu", "-o", tmp_path / "dist"]
        colored = {"CFLAGS": "-fdiagnostics-color=always"}
        said = warm_kiln("build", "-e", project, *options, env=colored).stderr
        assert "warning: #warning look here" in said
        code = "import demo; print(demo.answer(), demo.__file__)"
        said = subprocess.check_output([python, "-c", code], cwd=tmp_path, text=True)
        assert said.startswith(f"{answer} {project}/")
    entries = json.loads((project / "compile_commands.json").read_text())
    assert str(project / "answer.c") in [entry["file"] for entry in entries]
    assert "-e" in warm_kiln("build", project, "--real-paths", status=2).stderr
    assert "folder" in warm_kiln("build", "-e", "requirement==1", status=2).stderr


def test_one_file_builds_into_a_module(warm_kiln, tmp_path):
    source = MODULE.replace("NAME", "my_op") + KERNEL + "int answer() { return 42; }\n"
    write(tmp_path, {"my-op.cu": source})
    verbose = {"CUDAFLAGS": "-Xptxas=-v"}
    result = warm_kiln("build", "my-op.cu", "--arch=9.0", cwd=tmp_path, env=verbose)
    assert result.stdout == f"{tmp_path}/dist/my_op.so\n"
    assert "registers" in result.stderr
    code = "import torch, my_op; print(my_op.answer())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "dist") == b"42\n"


def test_clangd_checks_the_example(warm_kiln, tmp_path):
    project = shutil.copytree(ROOT / "examples/rmsnorm", tmp_path / "rmsnorm")
    binding = project / "torch-ext/torch_binding.cpp"
    # The file is written before anything is compiled, so a failed build will do, and is quicker.
    good = binding.read_text()
    binding.write_text("#include <missing.h>\n")
    options = ["--real-paths", "--arch=9.0", "-j4", "-o", tmp_path / "dist"]
    warm_kiln("build", project, *options, status=1)
    binding.write_text(good)
    entries = json.loads((project / "compile_commands.json").read_text())
    assert {Path(entry["file"]).name for entry in entries} == {"rmsnorm.cu", binding.name}
    for entry in entries:
        # Without the lines, it also tries every refactoring on every token.
        check = ["clangd", f"--check={entry['file']}", "--check-lines=1"]
        said = subprocess.run(check, capture_output=True, text=True).stderr
        assert "Loaded compilation database" in said
        assert "All checks completed, 0 errors" in said, said


def test_compile_commands_keep_other_entries_and_follow_no_link(warm_kiln, tmp_path):
    def build(name):
        write(tmp_path, {name: "#error stop\n"})
        return warm_kiln("build", name, "--real-paths", cwd=tmp_path, status=1).stderr

    database = tmp_path / "compile_commands.json"
    build("a.cpp")
    build("b.cpp")
    assert [Path(entry["file"]).stem for entry in json.loads(database.read_text())] == ["a", "b"]
    before = database.rename(tmp_path / "theirs.json").read_text()
    database.symlink_to("theirs.json")
    assert "is a link" in build("c.cpp")
    assert database.is_symlink()
    assert database.read_text() == before
