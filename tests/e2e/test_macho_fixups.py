"""Install names and run paths of real Mach-O files, which LLVM links and reads back here."""

import glob
import json
import subprocess
from pathlib import Path

import pytest
from small_recipes import Recipe

STORE = "/nix/store/0000-made-up/lib"


def llvm(name):
    return max(glob.glob(f"/usr/lib/llvm-*/bin/{name}"))


def run(*command, cwd=None):
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout


def load_commands(path):
    lines = [line.split() for line in run(llvm("llvm-otool"), "-l", path).splitlines()]
    return [words[1] for words in lines if words[0] in ("name", "path")]


@pytest.fixture
def package(tmp_path):
    """A module that names its own library, Torch's and C++'s by their places where it was built."""
    (tmp_path / "f.s").write_text(".globl _f\n_f: ret\n")
    run(
        llvm("llvm-mc"),
        "-triple=arm64-apple-macos11",
        "-filetype=obj",
        "f.s",
        "-o",
        "f.o",
        cwd=tmp_path,
    )
    link = [llvm("ld64.lld"), "-arch", "arm64", "-platform_version", "macos", "11.0", "11.0"]
    link += ["-dylib", "-headerpad_max_install_names", "f.o"]
    libraries = ["package/lib/libours.dylib", "libc10.dylib", "libc++.1.0.dylib"]
    (tmp_path / "package/lib").mkdir(parents=True)
    for name in libraries:
        run(*link, "-install_name", f"{STORE}/{Path(name).name}", "-o", name, cwd=tmp_path)
    module = ["-install_name", "@rpath/m.so", "-rpath", STORE, "-o", "package/m.so"]
    run(*link, *libraries, *module, cwd=tmp_path)
    return tmp_path / "package"


def test_in_a_recipe(warm_kiln, tmp_path, package):
    script = """install -m755 $src/m.so $out; rewrite-nix-paths-macho $out
      find $out -exec install_name_tool -id ours -add_rpath @loader_path/lib {} ';'
      otool -L $out | grep -q libours"""
    recipe = Recipe(warm_kiln, tmp_path).command(
        script, "nativeBuildInputs = [ rewrite-nix-paths-macho ];"
    )
    recipe.build("--source", package)
    assert set(load_commands(recipe.out)) == {
        "ours",
        "@rpath/libours.dylib",
        "@rpath/libc10.dylib",
        "/usr/lib/libc++.1.dylib",
        STORE,
        "@loader_path/lib",
    }
    recipe.command("echo text > $out; install_name_tool -id a $out").build(status=1)


def test_repair(warm_kiln, tmp_path, package):
    before = json.loads(warm_kiln("audit", package, "--json", status=1).stdout)["findings"]
    assert {"install-name", "build-path"} <= {finding["code"] for finding in before}
    warm_kiln("repair", package, "-o", tmp_path / "mended")
    mended = tmp_path / "mended/package"
    assert set(load_commands(mended / "m.so")) == {
        "@rpath/m.so",
        "@loader_path/lib/libours.dylib",
        "@rpath/libc10.dylib",
        "/usr/lib/libc++.1.dylib",
    }
    assert load_commands(mended / "lib/libours.dylib") == ["@rpath/libours.dylib"]
    assert "LC_CODE_SIGNATURE" in run(llvm("llvm-otool"), "-l", mended / "m.so")
    assert STORE in load_commands(package / "m.so")
