"""Links of shared libraries, whose results are cached too."""

import os
import stat
import subprocess

import pytest
from tiny_kernel import write_files


@pytest.fixture
def shell(warm_kiln):
    return lambda folder, script: warm_kiln("run", "--", "sh", "-ec", script, cwd=folder)


def readelf(option, file):
    return subprocess.check_output(["readelf", option, file], text=True)


def test_an_assembly_source_in_a_link_is_never_stale(shell, tmp_path):
    for name in ("first", "second"):
        write_files(tmp_path, {"a.S": f".data\n.globl {name}\n{name}: .long 0\n"})
        shell(tmp_path, "gcc -shared a.S -o a.so")
        assert name in readelf("--dyn-syms", tmp_path / "a.so")


def test_a_library_never_needs_another_checkouts_path(shell, tmp_path):
    files = {
        "setup.py": "",
        "f.c": "int f() { return 1; }",
        "g.c": "int f(); int g() { return f(); }",
    }
    for name in ("one", "two"):
        folder = write_files(tmp_path / name, files)
        shell(folder, "gcc -fPIC -c f.c; gcc -fPIC -c g.c; gcc -shared f.o -o libf.so")
        shell(folder, 'gcc -shared g.o "$PWD/libf.so" -o g.so')
        assert f"[{folder}/libf.so]" in readelf("-d", folder / "g.so")


def test_the_base_version_follows_the_outputs_name(shell, tmp_path):
    write_files(tmp_path, {"f.c": "int f;", "v.map": "V1 { global: f; };"})
    for name in ("libone.so", "libtwo.so"):
        shell(tmp_path, f"gcc -fPIC -c f.c; gcc -shared f.o -Wl,--version-script=v.map -o {name}")
        assert f"Name: {name}" in readelf("-V", tmp_path / name)


def test_an_output_that_is_no_regular_file_is_written_to_and_not_replaced(shell, tmp_path):
    write_files(tmp_path, {"f.c": "int f;"})
    os.mkfifo(tmp_path / "pipe")
    shell(tmp_path, "gcc -fPIC -c f.c; timeout 60 cat pipe > got & gcc -shared f.o -o pipe; wait")
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
    assert (tmp_path / "got").read_bytes().startswith(b"\x7fELF")
