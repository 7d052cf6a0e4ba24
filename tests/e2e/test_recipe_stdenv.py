"""What nixpkgs' stdenv does unasked, and what it keeps out of sight."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT
from small_recipes import Recipe
from tiny_kernel import write_files

LIBRARY = """mkdir -p $out/lib; echo 'int one(void) { return 1; }' > a.c
  $CC $FLAGS -dM -E a.c > $out/macros; $CC $FLAGS -g -shared a.c -o $out/lib/libone.so"""


@pytest.fixture
def recipe(warm_kiln, tmp_path):
    return Recipe(warm_kiln, tmp_path)


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def traits(out):
    text = (out / "macros").read_text() + output_of("readelf", "-dSW", out / "lib/libone.so")
    signs = ["__OPTIMIZE__", "_FORTIFY_SOURCE 2", "_FORTIFY_SOURCE 3", "__SSP_STRONG__", "NOW"]
    return {sign for sign in [*signs, ".debug_info", "runpath: [/"] if sign in text}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("", {"__OPTIMIZE__", "_FORTIFY_SOURCE 3", "__SSP_STRONG__", "NOW"}),
        (
            'hardeningDisable = [ "fortify3" "bindnow" ]; stripExclude = [ "*.so" ];',
            {"__OPTIMIZE__", "_FORTIFY_SOURCE 2", "__SSP_STRONG__", ".debug_info"},
        ),
        ('FLAGS = "-O0 -fno-stack-protector"; dontPatchELF = true;', {"NOW", "runpath: [/"}),
        ('hardeningDisable = [ "all" ]; dontStrip = true;', {".debug_info"}),
    ],
)
def test_hardening_stripping_and_the_run_path(recipe, attributes, expected):
    recipe.install(LIBRARY, attributes).build()
    assert traits(recipe.out) == expected


def test_an_unknown_kind_of_hardening(recipe):
    assert '"fortfy"' in recipe.install("", 'hardeningDisable = [ "fortfy" ];').build(status=2)


@pytest.mark.parametrize("inputs", ["", "torch"])
def test_torch_is_named_only_where_it_is_an_input(recipe, inputs):
    said = recipe.install("mkdir $out", f"buildInputs = [ {inputs} ];").build()
    assert f"Building x with {'Torch' if inputs else 'Python'} " in said


def test_remove_references_to(recipe):
    script = """echo ${stdenv.cc}/x $CC ${writeText "kept" ""} ${coreutils} > $out
      find $out -exec remove-references-to -t ${stdenv.cc} -t ${coreutils} '{}' +"""
    recipe.command(script).build()
    prefix, compiler, kept, shared = recipe.out.read_text().split()
    assert (set(prefix), set(compiler.rsplit("/", 1)[0])) == (set("/ex"), set("/e"))
    assert kept.startswith(str(recipe.kiln.store))
    assert "eee" not in shared


def test_propagated_inputs_reach_the_next_build(recipe, warm_kiln, tmp_path):
    recipe.write("""
      let header = name: writeTextDir "include/${name}.h" name; in
      stdenv.mkDerivation {
        name = "x"; dontUnpack = true; outputs = [ "out" "cxxdev" ];
        propagatedBuildInputs = [ (header "always") ];
        installPhase = "mkdir $out";
        postFixup = ''mkdir -p $cxxdev/nix-support
          printWords ${header "for_cxx"} > $cxxdev/nix-support/propagated-build-inputs'';
      }""").build()
    script = """for name in always for_cxx; do
      echo "#include <$name.h>" | $CC -E -P - >> $out 2> /dev/null || true; done"""
    consumer = Recipe(warm_kiln, tmp_path / "consumer")
    for output, seen in [("first", ["always"]), ("first.cxxdev", ["always", "for_cxx"])]:
        consumer.write(f"runCommand \"x\" {{ buildInputs = [ {output} ]; }} ''{script}''", "first")
        consumer.build("--input", f"first={recipe.out.parent}")
        assert consumer.out.read_text().split() == seen


def test_the_drivers_stub_can_be_loaded_and_its_run_path_is_added(recipe):
    script = """LD_LIBRARY_PATH=${cudaPackages.cuda_cudart}/lib/stubs \\
        python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")'
      mkdir -p $out/lib; echo '#include <stdio.h>\nvoid f(void) { puts("f"); }' > a.c
      $CC -shared a.c -o $out/lib/liba.so
      echo -n ${addDriverRunpath.driverLink}/lib > $out/driver"""
    stubs = write_files(recipe.dist.parent / "stub", {"lib/stubs/e.c": ""}) / "lib/stubs"
    subprocess.run(["gcc", "-shared", "e.c", "-o", "libcuda.so"], cwd=stubs, check=True)
    recipe.install(script, "nativeBuildInputs = [ autoAddDriverRunpath ];")
    recipe.build("--input", f"cuda_driver_stub={stubs.parents[1]}")
    driver = (recipe.out / "driver").read_text()
    assert output_of("patchelf", "--print-rpath", recipe.out / "lib/liba.so") == driver + "\n"


def test_a_wheel_has_no_path_into_the_store_or_the_audit_says_so(recipe):
    tally = shutil.copytree(ROOT / "tests/recipes/tally", recipe.folder / "tally")
    changes = "nativeBuildInputs = [ autoAddDriverRunpath ]; doCheck = false;"
    changes += 'env.NIX_LDFLAGS = "--no-as-needed -lm"; env.NIX_CFLAGS_COMPILE = "-DSTEP=2";'
    body = f"(callPackage ./{tally.name} {{ }}).overridePythonAttrs {{ {changes} %s }}"
    assert "into torchkiln's store" not in recipe.write(body % "").build()
    [wheel] = recipe.dist.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert bytes(recipe.kiln.store) not in content
    [module] = recipe.dist.glob("tally-2.0/out/lib/*/site-packages/tally/*.so")
    assert str(recipe.kiln.store) in output_of("patchelf", "--print-rpath", module)

    baked = "echo '# a/include/b${addDriverRunpath.driverLink}' > $out/${python.sitePackages}/p.py"
    baked = f'postFixup = "{baked}";'
    assert "p.py" in recipe.write(body % baked).build()
    findings = json.loads(recipe.kiln("audit", wheel, "--json").stdout)["findings"]
    [found] = [found for found in findings if found["code"] == "store-path"]
    assert found["file"] == "p.py"
    assert f"store: {recipe.kiln.store}/" in found["message"]


def test_pkg_config_names_itself(recipe):
    recipe.install("$PKG_CONFIG --version > $out", "nativeBuildInputs = [ pkg-config ];").build()
    assert recipe.out.read_text() == output_of("pkg-config", "--version")


def test_tests_made_by_call_package(recipe):
    (recipe.folder / "tests.nix").write_text("""{ runCommand, cudaPackages, x, numpy }: {
      inherit numpy;
      group.first = runCommand "first" { } "grep built ${x}; touch $out";
      second = cudaPackages.writeGpuTestPython { name = "second"; feature = "rocm"; } "";
    }""")
    recipe.command("echo built > $out", "passthru.tests = callPackage ./tests.nix { };")
    said = recipe.build("--check", "tests", "--check", "second.gpuCheck")
    assert (said.count("The check first passed"), said.count("The check second passed")) == (1, 1)
    assert ("second requires a GPU" in said) != Path("/dev/kfd").exists()


def test_env_wins_over_what_a_hook_exports(recipe):
    hook = 'preConfigure = "export USE_IT=1; export MORE=\\"$MORE b\\"";'
    recipe.install("echo $USE_IT $MORE > $out", hook).build("--env", "USE_IT=0", "--env", "MORE=a")
    assert recipe.out.read_text() == "0 a b\n"


def test_the_kernel_builders_arguments_have_defaults(recipe, tmp_path):
    manifest = 'general = { name = "my-op", version = 1, license = "MIT", backends = ["cpu"] }\n'
    files = {"build.toml": manifest + "torch-noarch = {}\n", "torch-ext/my_op/__init__.py": ""}
    project = write_files(tmp_path / "project", files)
    arguments = "extensionName rev src nvccThreads doAbiCheck"
    recipe.write(f'runCommand "x" {{ inherit {arguments}; }} ""', arguments.replace(" ", ", "))
    plan = recipe.plan(cwd=project)
    assert plan["missing"] == []
    assert [plan["env"][name] for name in ("extensionName", "src", "doAbiCheck")] == [
        "my_op",
        str(project),
        "1",
    ]
    git = ["git", "-C", project, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        output_of(*git, *words)
    commit = output_of(*git, "rev-parse", "HEAD")[:7]
    assert recipe.plan("--source", project)["env"]["rev"] == commit
    write_files(project, {"torch-ext/my_op/__init__.py": "edited = True"})
    assert recipe.plan("--source", project)["env"]["rev"] not in (commit, plan["env"]["rev"])


PROBE = """cat > CMakeLists.txt << 'END'
cmake_minimum_required(VERSION 3.18)
project(a NONE)
foreach(name nvcc hipcc mpicc)
  find_program(''${name}_path ''${name} PATHS /usr/local/cuda/bin)
  if(''${name}_path)
    message(STATUS "sees ''${name}")
  endif()
endforeach()
END
cmake -S . -B b | sed -n 's/-- sees /cmake:/p' > $out
for name in nvcc hipcc mpicc; do
  if command -v $name > /dev/null; then echo bash:$name >> $out; fi
done
for name in CUDA_HOME ROCM_PATH MPI_HOME; do if [[ -v $name ]]; then echo $name >> $out; fi; done"""


@pytest.mark.parametrize(
    ("inputs", "seen"),
    [
        ("", ""),
        ("cudaPackages.cuda_cudart", ""),
        ("torch", ""),
        ("cudaPackages.cuda_nvcc", "cmake:nvcc bash:nvcc CUDA_HOME"),
        ("mpi", "cmake:mpicc bash:mpicc MPI_HOME"),
        ("rocmPackages.clr", "cmake:hipcc bash:hipcc ROCM_PATH"),
    ],
)
def test_what_is_no_input_is_not_seen(recipe, tmp_path, inputs, seen):
    mpi = write_files(tmp_path / "mpi", {"bin/mpicc": "#!/bin/sh\n"})
    (mpi / "bin/mpicc").chmod(0o755)
    env = {"PATH": f"{mpi}/bin:{recipe.kiln.env['PATH']}", "MPI_HOME": str(mpi)}
    recipe.command(PROBE, f"nativeBuildInputs = [ cmake {inputs} ];")
    recipe.build("--sandbox", "require", env=env)
    assert recipe.out.read_text().split() == seen.split()


def test_a_search_path_of_hidden_folders_is_unset_and_not_empty(recipe, tmp_path):
    mpi = write_files(tmp_path / "mpi", {"bin/mpicc": "#!/bin/sh\n", "lib/libmpi.so": ""})
    (mpi / "bin/mpicc").chmod(0o755)
    recipe.command("echo ''${LIBRARY_PATH-unset} > $out")
    recipe.build(env={"MPI_HOME": str(mpi), "LIBRARY_PATH": f"{mpi}/lib"})
    assert recipe.out.read_text() == "unset\n"
