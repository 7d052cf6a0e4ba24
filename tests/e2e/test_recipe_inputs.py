"""Inputs that are installed, from an index and a channel that the test serves, or checked."""

import io
import shutil
import subprocess
import sys
import tarfile
import threading
from importlib.metadata import version
from pathlib import Path

import pytest
from small_recipes import Recipe
from test_provision import Registry
from tiny_kernel import write_files

needs_conda = pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")


@pytest.fixture
def registry(kiln, tmp_path):
    registry = Registry(tmp_path / "served")
    index = f"{registry.url}/simple"
    kiln.env.update(UV_DEFAULT_INDEX=index, PIP_INDEX_URL=index, UV_NO_CONFIG="1")
    kiln.env.update(UV_CACHE_DIR=str(tmp_path / "uv"), PIP_FIND_LINKS="", no_proxy="127.0.0.1")
    threading.Thread(target=registry.server.serve_forever, args=(0.01,), daemon=True).start()
    yield registry
    registry.server.shutdown()
    registry.server.server_close()


@pytest.fixture
def recipe(kiln, registry, tmp_path):
    recipe = Recipe(kiln, tmp_path)
    (recipe.folder / "torchkiln.toml").write_text(f'conda-channel = "{registry.url}/conda"\n')
    return recipe


@pytest.fixture
def warm_recipe(warm_kiln, tmp_path):
    return Recipe(warm_kiln, tmp_path)


def add_module(registry, name, number, requires=""):
    registry.add_wheel(name, number, {f"{name}.py": f"VERSION = '{number}'"}, requires)


def print_version(name):
    return f"python -c 'import {name}; print({name}.VERSION)' >> $out"


def test_python_packages_are_installed_beside_the_environment_and_pinned(recipe, registry):
    add_module(registry, "termcolor", "1.0", "Requires-Dist: helper\nRequires-Dist: packaging")
    add_module(registry, "helper", "3.0")
    for number in (version("packaging"), "99"):
        add_module(registry, "packaging", number)
    script = print_version("termcolor") + "\n" + print_version("helper")
    script += "\npython -c 'import packaging; print(packaging.__file__)' >> $out"
    recipe.command(script, "nativeBuildInputs = [ termcolor ];")
    assert recipe.plan()["to_install"] == ["termcolor"]
    refused = recipe.build("--offline", status=2)
    assert "--offline forbids installing it:\n  termcolor: pip install termcolor" in refused
    assert "--locked forbids" in recipe.build("--locked", status=2)
    assert registry.server.requests == []
    assert not recipe.lock.exists()

    recipe.build()
    first, second, packaging = recipe.out.read_text().split()
    assert (first, second) == ("1.0", "3.0")
    assert packaging.startswith(sys.prefix)
    assert subprocess.run([sys.executable, "-c", "import termcolor"], check=False).returncode == 1
    assert recipe.plan()["missing"] == []

    add_module(registry, "termcolor", "2.0")
    shutil.rmtree(recipe.kiln.store / "toolchain-1")
    shutil.rmtree(recipe.dist)
    recipe.build("--locked")
    assert recipe.out.read_text().split()[0] == "1.0"
    registry.server.requests.clear()
    recipe.build("--offline")
    assert registry.server.requests == []


def test_nothing_replaces_the_users_torch(recipe, registry):
    registry.add_torch("9.0.0", "13.0")
    add_module(registry, "timm", "2.0", "Requires-Dist: torch==9.0.0")
    recipe.command(print_version("timm"), "nativeBuildInputs = [ timm ];")
    assert "has no timm" in recipe.build(status=2)
    add_module(registry, "timm", "1.0", f"Requires-Dist: torch=={version('torch')}")
    recipe.build()
    assert recipe.out.read_text() == "1.0\n"
    assert registry.count("torch-9") == 0


def test_limits_extras_and_sources(recipe, registry):
    for number in ("1.26", "2.0"):
        add_module(registry, "numpy", number)
    extra = "Provides-Extra: standard\nRequires-Dist: helper; extra == 'standard'"
    add_module(registry, "uvicorn", "1.0", extra)
    add_module(registry, "helper", "3.0")
    (registry.root / "simple/termcolor").mkdir()
    sdist = registry.root / "simple/termcolor/termcolor-1.5.tar.gz"

    def write_sdist(text):
        with tarfile.open(sdist, "w:gz") as archive:
            entry = tarfile.TarInfo("termcolor-1.5/termcolor.py")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))

    write_sdist(b"source\n")
    recipe.catalog('[[recipe]]\nname = "x"\ninputs = { numpy = "<2" }\n')
    script = [print_version("numpy"), print_version("helper"), "cat ${termcolor.src}/*.py >> $out"]
    inputs = "nativeBuildInputs = [ numpy ] ++ uvicorn.optional-dependencies.standard;"
    recipe.command("\n".join(script), inputs).build()
    assert recipe.out.read_text().split() == ["1.26", "3.0", "source"]

    shutil.rmtree(recipe.kiln.store / "recipes-1/pinned")
    write_sdist(b"changed\n")
    assert "torchkiln.lock pins" in recipe.build(status=1)


@needs_conda
def test_libraries_programs_and_the_files_of_wheels(recipe, registry):
    registry.add_conda("libours", "1.0", {"include/ours.h": "41"})
    for number in ("3.0", "4.0"):
        registry.add_conda("maker", number, {"bin/maker": f"#!/bin/sh\necho maker {number}\n"})
    registry.add_wheel("theirs", "1.0", {"theirs/lib/v13/libtheirs.so": "42", "json.py": "1/0"})
    too_new = write_files(recipe.dist.parent / "bin", {"maker": "#!/bin/sh\necho maker 4.1\n"})
    (too_new / "maker").chmod(0o755)
    recipe.catalog("""[packages]
      ours = { header = "ours.h", conda = "libours" }
      maker = { program = "maker", conda = "maker", version = "<4" }
      theirs = { library = "libtheirs.so", folders = ["theirs/lib/v{major}"], pypi = "theirs" }""")
    script = """python -c 'import json'
      { echo '#include <ours.h>' | $CC -E -P -; maker; cat ${theirs}/lib/libtheirs.so; } > $out"""
    recipe.command(script, "buildInputs = [ ours maker ];")
    recipe.build(env={"PATH": f"{too_new}:{recipe.kiln.env['PATH']}"})
    assert recipe.out.read_text().split() == ["41", "maker", "3.0", "42"]
    assert "libours maker<4" in recipe.lock.read_text()


@needs_conda
def test_what_the_catalog_adds_is_an_input_and_is_propagated(recipe, registry):
    files = {"bin/maker": "#!/bin/sh\necho maker 3.0\n", "include/maker.h": "41"}
    registry.add_conda("maker", "3.0", files)
    recipe.catalog("""packages.maker = { program = "maker", conda = "maker" }
      recipe = [{ name = "x", adds = ["maker"] }]""")
    recipe.install("mkdir $out; echo '#include <maker.h>' | $CC -E -P - > $out/text").build()
    assert (recipe.out / "text").read_text().split() == ["41"]
    (prefix,) = (recipe.out / "nix-support/propagated-build-inputs").read_text().split()
    assert (Path(prefix) / "include/maker.h").exists()


def add_toolkit(registry, number):
    nvcc = f'#!/bin/sh\necho "Cuda compilation tools, release {number}, V{number}.1"\necho sm_90\n'
    registry.add_conda("cuda-version", number, {"version.txt": number})
    registry.add_conda("cuda-nvcc-impl", number, {"bin/nvcc": nvcc})


@needs_conda
def test_a_cuda_that_the_recipe_accepts_is_installed(recipe, registry):
    add_toolkit(registry, "12.4")
    registry.add_conda("libcublas-dev", "12.4", {"include/cublas_v2.h": "of 12.4"})
    script = "{ nvcc --version; cat ${cudaPackages.libcublas}/include/cublas_v2.h; } > $out"
    attributes = "nativeBuildInputs = [ cudaPackages.cuda_nvcc ];"
    recipe.command(script, attributes + 'meta.broken = cudaPackages.cudaAtLeast "12.5";')
    assert recipe.plan(backend="cuda")["cuda"] == "12.4"
    assert "marked broken" in recipe.build("--cuda", "13.0", backend="cuda", status=2)
    assert "cannot be built with CUDA 13.0, so using 12.4" in recipe.build(backend="cuda")
    assert "release 12.4" in recipe.out.read_text()
    assert recipe.out.read_text().endswith("of 12.4")

    shutil.rmtree(recipe.dist)
    recipe.command(script, attributes).build("--cuda", "12.4", "--offline", backend="cuda")
    assert "release 12.4" in recipe.out.read_text()
    assert "CUDA 12.6" in recipe.build("--cuda", "12.6", "--offline", backend="cuda", status=2)
    recipe.command("touch $out", "buildInputs = [ torch ];")
    assert "links Torch" in recipe.build("--cuda", "12.4", backend="cuda", status=2)


@needs_conda
def test_an_installed_toolkit_has_the_drivers_stub_and_its_nvcc_is_the_shim(recipe, registry):
    add_toolkit(registry, "12.4")
    registry.add_conda("cuda-cudart-dev", "12.4", {"include/cuda_runtime.h": ""})
    registry.add_conda("cuda-driver-dev", "12.4", {"lib/stubs/libcuda.so": ""})
    registry.add_conda("beside", "1", {"bin/beside": "#!/bin/sh\n"})
    recipe.catalog('[packages]\nbeside = { program = "beside", conda = "beside" }')
    script = """beside; find -L $CUDA_HOME -name libcuda.so | grep stubs
      grep -c as-compiler $(command -v nvcc) $CUDACXX -h > $out"""
    inputs = "nativeBuildInputs = with cudaPackages; [ beside cuda_nvcc cuda_cudart ];"
    recipe.command(script, inputs).build("--cuda", "12.4", backend="cuda")
    assert recipe.out.read_text().split() == ["1", "1"]


@needs_conda
def test_a_python_that_the_recipe_accepts_is_installed(recipe, registry):
    """The channel's Python is ours under another name, so the recipe still refuses it."""
    recipe.command("touch $out", f'disabled = pythonAtLeast "3.{sys.version_info.minor}";')
    wanted = recipe.plan()["python"]
    assert int(wanted.split(".")[1]) < sys.version_info.minor
    assert "disabled for Python" in recipe.build("--python", sys.executable, status=2)
    registry.add_conda("python", wanted, {"bin/python": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    registry.add_conda("pip", "1", {"pip.txt": ""})
    said = recipe.build(status=2)
    assert f"installing python{wanted.replace('.', '')}" in said
    assert "disabled for Python" in said


def test_nothing_is_installed_while_something_cannot_be(recipe, registry):
    recipe.write('runCommand "${label}-x" { buildInputs = [ termcolor ]; } ""', "label")
    said = recipe.build(status=2)
    assert "<label>-x needs what is missing here:\n  label: " in said
    recipe.write('throw "no ${label}"', "label")
    assert "no <label>" in recipe.build(status=2)
    assert registry.server.requests == []


@pytest.mark.parametrize("option", [("--system", "aarch64-darwin"), ("--rocm", "1.2")])
def test_build_refuses_another_machine(warm_recipe, option):
    assert f"{option[0]}: " in warm_recipe.command("touch $out").build(*option, status=2)


def test_supplied_inputs_are_checked(warm_recipe, tmp_path):
    files = {"include/pybind11/pybind11.h": "", "include/nccl.h": "", "lib/deep/libnccl_ep.so": ""}
    prefix = write_files(tmp_path / "prefix", files)
    for name, output, lack in [
        ("nccl-ep", "cudaPackages.nccl-ep", "lib/libnccl_ep.so"),
        ("zlib", "zlib", "include/zlib.h"),
        ("swig", "swig", "bin/swig"),
        ("nccl", "nccl.static", "lib/libnccl_static.a"),
    ]:
        warm_recipe.command(f"echo ${{{output}}} > $out")
        assert f"there is no {lack}" in warm_recipe.build("--input", f"{name}={prefix}", status=2)
    warm_recipe.command("echo ${pybind11} ${numpy} > $out")
    said = warm_recipe.build("--input", f"pybind11={prefix}", "--input", f"numpy={prefix}")
    assert "has no share/cmake/pybind11/pybind11Config.cmake" in said
    assert "has no Python distribution numpy" in said


def test_static_nccl_is_told_from_shared(warm_recipe, tmp_path):
    prefix = write_files(tmp_path / "nccl", {"include/nccl.h": ""})
    attributes = 'buildInputs = [ nccl ]; preConfigure = "export USE_STATIC_NCCL=1";'
    warm_recipe.install("echo $USE_STATIC_NCCL > $out", attributes)
    said = warm_recipe.build("--input", f"nccl={prefix}", backend="cuda")
    assert "the shared library is linked instead" in said
    assert warm_recipe.out.read_text() == "0\n"
    write_files(prefix, {"lib/libnccl_static.a": ""})
    warm_recipe.build("--input", f"nccl={prefix}", backend="cuda")
    assert warm_recipe.out.read_text() == "1\n"


@pytest.mark.parametrize(
    ("name", "guard"),
    [
        ("magma", "magma.cudaPackages != cudaPackages"),
        ("mpi", "mpi.cudatoolkit != cudaPackages.cudatoolkit"),
    ],
)
def test_guards_see_the_cuda_that_a_library_links(warm_recipe, tmp_path, name, guard):
    prefix = write_files(
        tmp_path / "prefix", {"include/magma.h": "", "bin/mpicc": "", "lib/e.c": ""}
    )
    link = ["gcc", "-shared", "e.c", "-Wl,--no-as-needed", "-o"]
    subprocess.run([*link, "libcudart.so.12"], cwd=prefix / "lib", check=True)
    subprocess.run([*link, f"lib{name}.so", "libcudart.so.12"], cwd=prefix / "lib", check=True)
    warm_recipe.command("", f"buildInputs = [ {name} ]; meta.broken = {guard};")
    supplied = ("--input", f"{name}={prefix}")
    assert warm_recipe.plan(*supplied, "--cuda", "13.0", backend="cuda")["broken"]
    assert not warm_recipe.plan(*supplied, "--cuda", "12.8", backend="cuda")["broken"]


def test_sibling_files_come_from_a_pinned_nixpkgs_through_a_mirror(warm_recipe, tmp_path):
    commit = "1234567890" * 4
    source = '{ runCommand }: runCommand "s" { } "cp ${./deep/word} $out"'
    files = {"x/src.nix": source, "x/note.txt": "first ", "x/deep/word": "second"}
    tree = write_files(tmp_path / "mirror" / commit / "pkgs/ours", files)
    warm_recipe.command("cat ${./note.txt} ${callPackage ./src.nix { }} > $out")
    warm_recipe.catalog(f'[[recipe]]\nname = "x"\nnixpkgs = "{commit}"\nfolder = "pkgs/ours/x"\n')
    mirror = ("--mirror", f"https://raw.githubusercontent.com/NixOS/nixpkgs={tmp_path}/mirror")
    assert warm_recipe.plan(*mirror)["missing"] == ["note.txt", "src.nix"]
    warm_recipe.build(*mirror)
    assert warm_recipe.out.read_text() == "first second"
    assert warm_recipe.plan()["missing"] == []

    shutil.rmtree(warm_recipe.kiln.store / "recipes-1/pinned")
    write_files(tree, {"x/note.txt": "changed"})
    assert "note.txt has the SHA-256" in warm_recipe.build(*mirror, status=1)


@pytest.mark.parametrize(
    "expression",
    [
        "cudaPackages.cuda_cudart.outputs",
        "targetPackages.stdenv.cc",
        "torch.rocmtoolkit_joined",
        "triton-cuda.cudaPackages.cudaMajorMinorVersion",
        "python.withPackages (ps: with ps; [ torchWithCuda never-heard-of ])",
        'mkDerivation { name = "a"; }',
        "rustPlatform.fetchCargoVendor { }",
        "callPackage ../neighbour { }",
        "../neighbour/fix.patch",
    ],
)
def test_what_current_recipes_ask_of_the_package_set(warm_recipe, expression):
    files = {"default.nix": '{ runCommand }: runCommand "n" { } ""', "fix.patch": ""}
    write_files(warm_recipe.folder.parent / "neighbour", files)
    plan = warm_recipe.command("", f"X = {expression};").plan()
    assert plan["env"]["X"]
    assert not [name for name in plan["missing"] if "neighbour" in name]
    assert ("never-heard-of" in plan["missing"]) == ("never-heard-of" in expression)
