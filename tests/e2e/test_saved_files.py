"""Each kind of project, saved and kept in each way that people do, works like the clean one."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT
from python_projects import answer_of, c_project
from tiny_kernel import evaluate, write_kernel

ODD_NAME = "a b, 'c' \"d\" $e é"
PATCH = """\
--- a/answer.c
+++ b/answer.c
@@ -1,2 +1,2 @@
 #include "answer.h"
-int answer(void) { return ANSWER; }
+int answer(void) { return 2 * ANSWER; }
"""
COMMENT = {".c": b"//", ".h": b"//", ".cpp": b"//", ".cu": b"//"}
COMMENT.update({".toml": b"#", ".nix": b"#", ".txt": b"#", ".patch": b"#"})


class Hub:
    options = ["--backend", "cuda", "--arch", "9.0"]

    def write(self, folder):
        write_kernel(folder, {"torchkiln.toml": 'ops-id = "saved"\n'})

    def check(self, outputs, scratch):
        assert list(Path(*outputs).glob("*_saved.abi3.so"))
        assert evaluate(Path(*outputs).parent, "cuda", "kernel.answer()") == "42"


class Package:
    options = ["--backend", "cpu", "--patch", "double.patch"]

    def write(self, folder):
        project = '[build-system]\nrequires = ["setuptools"]\n'
        project += '[tool.torchkiln]\nenv = { CFLAGS = "-DANSWER=5" }\n'
        c_project(folder, files={"pyproject.toml": project})
        (folder / "double.patch").write_text(PATCH)

    def check(self, outputs, scratch):
        assert answer_of(*outputs, scratch) == 10


class Recipe:
    options = ["--backend", "cpu"]

    def write(self, folder):
        shutil.copytree(ROOT / "tests/recipes/greeter", folder)

    def check(self, outputs, scratch):
        assert subprocess.check_output([Path(outputs[0], "bin/greet")]) == b"Hello, world!\n"


def with_latin_1_comment(file, data):
    if file.suffix not in COMMENT:
        return data
    return COMMENT[file.suffix] + b" caf\xe9\n" + data


def with_tabs(file, data):
    return data.replace(b" = ", b"\t=\t") if file.suffix in (".toml", ".nix") else data


EDITORS = {
    "crlf": lambda file, data: data.replace(b"\n", b"\r\n"),
    "bom": lambda file, data: data if file.name == "answer.c" else b"\xef\xbb\xbf" + data,
    "tabs": with_tabs,
    "latin-1": with_latin_1_comment,
    "no-final-newline": lambda file, data: data if file.suffix == ".c" else data.rstrip(b"\n"),
}


@pytest.fixture(params=[Hub, Package, Recipe])
def project(request, warm_kiln, tmp_path):
    kind = request.param()
    kind.folder = tmp_path / "project"
    kind.write(kind.folder)

    def build(folder=kind.folder, prefix=(), **env):
        command = [*prefix, warm_kiln.program, "build", folder, "--json", *kind.options]
        result = subprocess.run(
            [*command, "-o", tmp_path / "dist"],
            env={**warm_kiln.env, **env},
            cwd=folder,
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        report = json.loads(result.stdout)
        assert report["steps"]["fallback"] == 0
        kind.check(report["outputs"], tmp_path / "unpacked")

    kind.build = build
    return kind


def files_of(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


@pytest.mark.parametrize("editor", EDITORS)
def test_files_as_editors_save_them(project, editor):
    for file in files_of(project.folder):
        file.write_bytes(EDITORS[editor](file, file.read_bytes()))
    project.build()


def test_odd_names_for_the_source_the_store_and_temporary_files_in_the_c_locale(project, tmp_path):
    odd = tmp_path / ODD_NAME
    (odd / "tmp").mkdir(parents=True)
    source = project.folder.rename(odd / ODD_NAME)
    project.build(source, LC_ALL="C", TORCHKILN_CACHE=str(odd / "store"), TMPDIR=str(odd / "tmp"))


def test_a_source_tree_behind_a_link(project, tmp_path):
    (tmp_path / "link").symlink_to(project.folder)
    project.build(tmp_path / "link")


def test_a_read_only_tree_and_a_user_who_is_not_root(project, tmp_path):
    become = ["unshare", "--map-user=1000", "--map-group=1000"]
    if subprocess.run([*become, "true"]).returncode != 0:
        pytest.skip("the kernel allows no user namespace")
    subprocess.run(["chmod", "-R", "a-w", project.folder], check=True)
    assert subprocess.run([*become, "test", "-w", project.folder]).returncode == 1
    project.build(prefix=become, TORCHKILN_CACHE=str(tmp_path / "store"))
