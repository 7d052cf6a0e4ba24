"""The phases of recipes, on small C and Python projects."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT

RECIPES = ROOT / "tests/recipes"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def build(kiln, recipe, dist, *options, status=0):
    return kiln("build", recipe, "--backend", "cpu", "-o", dist, "--json", *options, status=status)


def build_text(kiln, folder, attributes, *options, status=0):
    """Builds a derivation without a source. Returns what was said, and $out."""
    recipe = folder / "default.nix"
    recipe.write_text(
        "{ pkgs }: with pkgs;\n"
        f'stdenv.mkDerivation {{ name = "x"; dontUnpack = true; {attributes} }}'
    )
    return build(
        kiln, recipe, folder / "dist", *options, status=status
    ).stderr, folder / "dist/x/out"


def test_cmake_with_split_outputs(warm_kiln, tmp_path):
    recipe = shutil.copytree(RECIPES / "greeter", tmp_path / "it's a $recipe")
    dist = tmp_path / "dist é"
    first = build(warm_kiln, recipe, dist, "--check", "consumer")
    out, dev, lib = map(Path, json.loads(first.stdout)["outputs"])
    assert output_of(out / "bin/greet") == "Hello, world!\n"
    assert (lib / "lib/libgreeter.so").exists()
    assert (dev / "include/greeter.h").exists()
    assert (dev / "lib/cmake/greeter/greeter-config.cmake").exists()
    assert "The check consumer passed" in first.stderr
    assert "CUPTI was not found; the input cudaPackages.cuda_cupti supplies it" in first.stderr
    assert "WITH_EXAMPELS was set, but the project never reads it" in first.stderr
    assert "CMAKE_BUILD_PARALLEL_LEVEL was set" not in first.stderr

    assert "unchanged" in build(warm_kiln, recipe, dist).stderr  # Though it links a program.
    (recipe / "src/README").write_text("The phases run again, but nothing is compiled.")
    again = build(warm_kiln, recipe, dist)
    assert "unchanged" not in again.stderr
    steps = json.loads(again.stdout)["steps"]
    assert steps["run"] <= 1  # Linking the program.
    assert steps["cached"] >= 3

    (recipe / "src/main.c").write_text("not C")
    assert "failed in buildPhase" in build(warm_kiln, recipe, dist, status=1).stderr
    assert output_of(out / "bin/greet") == "Hello, world!\n"


@pytest.mark.parametrize("given", ["", "out", "dev"])
def test_split_outputs_are_the_input_of_the_next_build(warm_kiln, tmp_path, given):
    build(warm_kiln, RECIPES / "greeter", tmp_path / "first")
    outputs = tmp_path / "first/greeter-1.0"
    (tmp_path / "default.nix").write_text("""{ runCommand, hello }:
      runCommand "next" { buildInputs = [ hello ]; } ''
        test -f ${hello.dev}/include/greeter.h
        test -f ${hello.lib}/lib/libgreeter.so
        echo '#include <greeter.h>
        int run(void) { return greet(); }' > run.c
        $CC -fPIC -c run.c
        $CC -shared run.o -lgreeter -o librun.so
        cp librun.so $out
      ''""")
    arguments = (tmp_path / "default.nix", tmp_path / "dist", "--input", f"hello={outputs / given}")
    build(warm_kiln, *arguments)
    library = tmp_path / "dist/next/out"
    call = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run()"
    assert output_of(sys.executable, "-c", call, library) == "Hello, world!\n"
    assert str(outputs / "lib/lib") in output_of("readelf", "-d", library)

    assert "unchanged" in build(warm_kiln, *arguments).stderr
    (outputs / "lib/lib/libgreeter.so").touch()
    assert "unchanged" not in build(warm_kiln, *arguments).stderr


def test_python_package(warm_kiln, tmp_path):
    recipe = RECIPES / "tally"
    result = build(warm_kiln, recipe, tmp_path, "--check", "clean-import")
    [wheel] = json.loads(result.stdout)["outputs"]
    metadata = zipfile.ZipFile(wheel).read("tally-2.0.dist-info/METADATA").decode()
    assert [line for line in metadata.splitlines() if "Requires-Dist" in line] == [
        "Requires-Dist: packaging"
    ]
    site = tmp_path / "site"
    output_of(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "-t", site, wheel)
    code = f"import sys; sys.path.insert(0, {str(site)!r}); import tally; print(tally.EDITED)"
    assert output_of(sys.executable, "-c", code) == "True\n"
    assert output_of(tmp_path / "tally-2.0/out/bin/tally") == "2\n"
    warm = build(warm_kiln, recipe, tmp_path, "-v")
    assert "unchanged since its last build" in warm.stderr
    assert json.loads(warm.stdout)["steps"]["run"] == 0

    failed = build(warm_kiln, recipe, tmp_path, "--check", "gpuCheck", status=1).stderr
    assert "disabled unless the GPU check runs" in failed
    assert "failed in pytestCheckPhase" in failed
    assert (
        "It has: gpuCheck, clean-import"
        in build(warm_kiln, recipe, tmp_path, "--check", "no", status=2).stderr
    )
    strict = build(warm_kiln, recipe, tmp_path, "--arg", "relax=false", status=1).stderr
    assert "the wheel requires packaging<1" in strict


def test_a_failed_import_check_leaves_no_output(warm_kiln, tmp_path):
    recipe = shutil.copytree(RECIPES / "tally", tmp_path / "tally") / "default.nix"
    text = recipe.read_text().replace(
        'Check = [ "tally" ];', 'Check = [ "tally.absent" ]; doCheck = false;'
    )
    recipe.write_text(text)
    assert "tally.absent" in build(warm_kiln, recipe, tmp_path / "dist", status=1).stderr
    assert list((tmp_path / "dist").iterdir()) == []


def test_order_of_phases_and_hooks(warm_kiln, tmp_path):
    hooks = ["prePatch", "postPatch", "preConfigure", "buildPhase", "preCheck", "postInstall"]
    hooks += ["preFixup", "postFixup", "postInstallCheck", "lastPhase"]
    attributes = "".join(f'{hook} = "printWords {hook} >> $out";' for hook in hooks)
    attributes += 'preBuild = "exit 1"; doCheck = true; doInstallCheck = true;'
    _, out = build_text(warm_kiln, tmp_path, attributes + 'postPhases = [ "lastPhase" ];')
    assert out.read_text().split() == hooks


def test_substitute_in_place(warm_kiln, tmp_path):
    said, out = build_text(
        warm_kiln,
        tmp_path,
        r"""who = "us"; installPhase = ''
          printf 'a.b a.b\nc @who@ @n@\n' > $out
          chmod 555 $out
          substituteInPlace $out --replace-fail a.b '$1&' --replace $'&\nc' - --subst-var who \
            --subst-var-by n "$NIX_BUILD_CORES" --replace-warn loud x --replace-quiet silent x
        '';""",
        "-j3",
    )
    assert out.read_text() == "$1& $1- us 3\n"
    assert out.stat().st_mode & 0o100
    assert "'loud' matches nothing" in said
    assert "silent" not in said
    failing = (
        'installPhase = "echo text > f; substituteInPlace f --replace-fail gone x; touch $out";'
    )
    said, _ = build_text(warm_kiln, tmp_path, failing, status=1)
    assert "--replace-fail 'gone' matches nothing in f" in said


def test_small_builders_and_supplied_inputs(warm_kiln, tmp_path):
    (tmp_path / "prefix/include").mkdir(parents=True)
    header = tmp_path / "prefix/include/zlib.h"
    (tmp_path / "template").write_text("@word@")
    attributes = """
      nativeBuildInputs = [ (symlinkJoin { name = "both"; paths = [
        (writeShellScriptBin "one" "echo -n 1") (writeScriptBin "two" "echo -n 2") ]; }) ];
      buildInputs = [ zlib ];
      installPhase = ''
        { one; two; cat ${replaceVars ./template { word = "3"; }} ${writeText "four" "4"}
          echo '#include <zlib.h>' | $CC -E -P -; } > $out
      '';"""
    for value in ("5", "66"):
        header.write_text(value)
        _, out = build_text(warm_kiln, tmp_path, attributes, "--input", f"zlib={tmp_path}/prefix")
        assert out.read_text().strip() == "1234" + value


def test_a_source_generated_from_a_python_set_is_compiled_once(warm_kiln, tmp_path):
    attributes = """installPhase = ''
      python -c 'for name in {f"v{n}" for n in range(50)}: print(f"int {name} = 1;")' > made.c
      $CC -c made.c -o made.o && cp made.o $out
    '';"""
    build_text(warm_kiln, tmp_path, attributes)
    shutil.rmtree(tmp_path / "dist")
    steps = json.loads(build(warm_kiln, tmp_path, tmp_path / "dist").stdout)["steps"]
    assert (steps["run"], steps["cached"]) == (0, 2)  # The preprocess and the compile.


def test_an_output_that_is_never_made(warm_kiln, tmp_path):
    said, _ = build_text(warm_kiln, tmp_path, "", status=1)
    assert "did not make its output 'out'" in said


def test_phases_write_only_to_their_outputs(warm_kiln, tmp_path):
    attributes = f'installPhase = "echo > {tmp_path}/escaped || true; touch $out";'
    said, _ = build_text(warm_kiln, tmp_path, attributes)
    if "without a sandbox" in said:
        pytest.skip("this machine has no sandbox")
    assert not (tmp_path / "escaped").exists()


def test_a_link_in_src_brings_nothing_in_from_outside(warm_kiln, tmp_path):
    (tmp_path / "secret").write_text("not the recipe's")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/link").symlink_to(tmp_path / "secret")
    (tmp_path / "tree/default.nix").write_text(
        '{ stdenv }: stdenv.mkDerivation { name = "x"; src = ./.; installPhase = "ls > $out"; }'
    )
    build(warm_kiln, tmp_path / "tree", tmp_path / "dist")
    assert (tmp_path / "dist/x/out").read_text() == "default.nix\n"


def test_kernel_builder_stand_ins(warm_kiln, tmp_path):
    """The module includes nothing of Torch, so that it compiles at once."""
    project = tmp_path / "project"
    (project / "torch-ext/tiny").mkdir(parents=True)
    (project / "torch-ext/tiny/__init__.py").write_text("from ._ops import ops\n")
    (project / "torch-ext/binding.cpp").write_text(
        '#include "registration.h"\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n'
    )
    kernel = project / "kernel.cpp"
    kernel.write_text("int answer() { return 42; }\n")
    (project / "build.toml").write_text(
        '[general]\nname = "tiny"\nedition = 5\nversion = 1\nlicense = "MIT"\nbackends = ["cpu"]\n'
        '[torch]\nsrc = ["torch-ext/binding.cpp"]\n'
        '[kernel.k]\nbackend = "cpu"\ndepends = ["torch"]\nsrc = ["kernel.cpp"]\n'
    )
    recipe = ROOT / "recipes/hub-kernel"
    options = ("--source", project, "--arg", 'name="tiny"', "--arg", "doAbiCheck=true")
    options += ("--env", "CXX=g++")  # Or the portable compiler would be installed.
    result = json.loads(build(warm_kiln, recipe, tmp_path / "dist", *options).stdout)
    assert result["steps"]["run"] > 0
    assert len(list(Path(result["outputs"][0]).glob("tiny/_tiny_cpu_*.so"))) == 1

    kernel.write_text(
        "#include <unistd.h>\nint thread() { return gettid(); }\n"
    )  # From glibc 2.30.
    assert "GLIBC_2.30" in build(warm_kiln, recipe, tmp_path / "dist", *options, status=1).stderr


@pytest.mark.gpu
def test_a_gpu_check_runs_the_example_kernel(warm_kiln, tmp_path):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    recipe = tmp_path / "default.nix"
    recipe.write_text("""
      { callPackage, cudaPackages, builder }:
      (callPackage builder { name = "rmsnorm"; }).overrideAttrs (final: _: {
        passthru.gpuCheck = cudaPackages.writeGpuTestPython { } ''
          import sys, torch
          sys.path.insert(0, "${final.finalPackage}")
          import rmsnorm
          x, weight = torch.randn(7, 33, device="cuda"), torch.randn(33, device="cuda")
          expected = torch.nn.functional.rms_norm(x, (33,), weight, 1e-6)
          torch.testing.assert_close(rmsnorm.rms_norm(x, weight, 1e-6), expected)
        '';
      })""")
    options = ("--source", "examples/rmsnorm", "--arg", "builder=recipes/hub-kernel")
    result = warm_kiln("build", recipe, "-o", tmp_path, "--check", "gpuCheck", *options, cwd=ROOT)
    assert "The check gpu-test passed" in result.stderr
