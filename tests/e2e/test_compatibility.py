"""What release 0a9170f stored still works, and so do its flags and JSON fields.

released/make.py made the fixtures with that release.
"""

import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from python_projects import write
from released.make import COMMANDS, HERE, ROOT, add_torch, expand, fields
from small_torch import MACHINE, PYTHON

INTERFACE = json.loads((HERE / "interface.json").read_text())


@pytest.fixture
def old(kiln, tmp_path):
    """The program with that release's store, in the folder of its other files."""
    with tarfile.open(HERE / "files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="fully_trusted")
    for file in [*tmp_path.glob("cmake/**/*"), *tmp_path.glob("store/shims-1/**/*")]:
        if file.is_file() and not file.is_symlink():
            file.write_bytes(file.read_bytes().replace(bytes(ROOT), bytes(tmp_path)))
    lock = tmp_path / "kernel/torchkiln.lock"
    text = lock.read_text().replace(str(ROOT), str(tmp_path))
    lock.write_text(text.replace("cp311 x86_64", f"{PYTHON} {MACHINE}"))
    kiln.env = {name: value for name, value in kiln.env.items() if name[:3] not in ("PIP", "UV_")}
    kiln.env.update(TORCHKILN_CACHE=str(tmp_path / "store"), UV_CACHE_DIR=str(tmp_path / "uv"))
    return lambda *args, **options: kiln(*args, cwd=tmp_path, **options)


def test_its_store_is_sound_and_keeps_its_downloads(old, small_torch, tmp_path):
    entries = {path for path in (tmp_path / "store").rglob("*") if path.is_file()}
    old("cache", "verify")
    assert len(entries) > 20 and all(path.exists() for path in entries)
    built = old(
        "build", INTERFACE["url"], "--offline", "--backend=cpu", "--python", small_torch.root
    )
    assert Path(built.stdout.strip()).name.startswith("demo-1.0-py3-none-linux")


def test_its_recipe_outputs_serve_as_an_input_and_can_be_replaced(old, tmp_path):
    text = '{ runCommand, made }: runCommand "next" { } "cp ${made}/value $out"'
    write(tmp_path, {"next/default.nix": text})
    old("build", "next", "--backend=cpu", "--input", "made=dist/made")
    assert (tmp_path / "dist/next/out").read_text() == "1\n"
    recipe = tmp_path / "recipe/default.nix"
    recipe.write_text(recipe.read_text().replace("echo 1", "echo 2"))
    old("build", "recipe", "--backend=cpu")
    assert (tmp_path / "dist/made/out/value").read_text() == "2\n"


def test_its_lock_file_still_pins(old, tmp_path):
    lock = (tmp_path / "kernel/torchkiln.lock").read_text()
    add_torch(tmp_path, "2.11.1")
    command = next(command for command in COMMANDS if "--torch" in command)
    (cell,) = json.loads(old(*expand(command, tmp_path), "--locked").stdout)["variants"]
    ask = [cell["python"], "-c", "import torch.version as v; print(v.__version__)"]
    assert subprocess.check_output(ask, text=True) == "2.11.0\n"
    assert (tmp_path / "kernel/torchkiln.lock").read_text() == lock


def test_its_configured_cmake_folder_builds_with_and_without_us(old, tmp_path):
    assert "shims-1" in (tmp_path / "cmake/build/CMakeCache.txt").read_text()
    build = ["/usr/bin/cmake", "--build", tmp_path / "cmake/build", "--clean-first"]
    said = old("run", "--json", "--", *build).stdout
    assert json.loads(said.splitlines()[-1])["steps"]["run"] > 0
    assert subprocess.call([tmp_path / "cmake/build/a"]) == 1
    write(tmp_path, {"cmake/a.c": "int main(void) { return 2; }\n"})
    subprocess.run(build, check=True, capture_output=True)
    assert subprocess.call([tmp_path / "cmake/build/a"]) == 2


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_its_flags_are_all_there(kiln, command):
    offered = re.findall(r"(?<![\w-])--?\w[\w-]*", kiln(*command.split(), "--help").stdout)
    assert set(INTERFACE["flags"][command]) - set(offered) == set()


def test_its_json_fields_are_all_there(old, tmp_path):
    for command, expected in INTERFACE["json"].items():
        found = fields(json.loads(old(*expand(command, tmp_path)).stdout))
        assert set(expected) - found == set(), command
