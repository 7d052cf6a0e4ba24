"""`plan` of a recipe, and what `build` refuses before it starts."""

from pathlib import Path

import pytest
from conftest import ROOT

LIBRARY = ROOT / "tests/recipes/gpu-library"
CUDA = ("--backend", "cuda", "--cuda", "12.8", "--arch", "8.0;8.6;9.0")


def write(folder, body, arguments="lib, stdenv"):
    recipe = folder / "default.nix"
    recipe.write_text(f"{{ {arguments} }}:\n{body}\n")
    return recipe


def test_cuda(warm_kiln):
    plan = warm_kiln.json("plan", LIBRARY, *CUDA)
    assert (plan["pname"], plan["version"], plan["outputs"]) == (
        "gpu-library",
        "0.3",
        ["out", "dev"],
    )
    assert (plan["env"]["USE_GPU"], plan["env"]["JOBS"], plan["env"]["SEARCH"]) == ("1", "4", "a b")
    assert "/gpu-library-0.3/out/lib/python3." in plan["env"]["SITE"]
    assert 'TORCH_CUDA_ARCH_LIST="8.0;8.6"' in plan["phases"]["preConfigure"]
    assert " ".join(plan["inputs"]) == "cmake cuda_cupti cuda_nvcc cudnn numpy openblas six.src"
    assert {"absent.patch", "src.nix", "six.src"} <= set(plan["missing"])
    assert not {"cmake", "numpy"} & set(plan["missing"])
    assert (plan["imports_check"], plan["broken"]) == (["gpu_library"], [])


def test_other_machines(warm_kiln):
    assert (
        "cuda_crt" in warm_kiln.json("plan", LIBRARY, "--cuda", "13.0", "--arch", "8.0")["inputs"]
    )
    rocm = warm_kiln.json("plan", LIBRARY, "--rocm", "6.3.3", "--arch", "gfx90a,gfx942")["env"]
    assert (rocm["PYTORCH_ROCM_ARCH"], rocm["ROCM_VERSION"]) == ("gfx90a;gfx942", "6.3.3")
    assert warm_kiln.json("plan", LIBRARY, "--backend", "cpu")["env"]["USE_GPU"] == ""
    darwin = warm_kiln.json("plan", LIBRARY, *CUDA, "--system", "aarch64-darwin")
    assert darwin["broken"] == ["CUDA needs Linux"]


def test_a_dropped_architecture_is_named(warm_kiln):
    assert "drops the architecture 9.0" in warm_kiln("plan", LIBRARY, *CUDA).stderr
    refused = warm_kiln("plan", LIBRARY, "--cuda", "12.8", "--arch", "9.0", status=2)
    assert "default.nix:29:11: none of these GPUs is supported" in refused.stderr


def test_structured_attributes_export_only_env(warm_kiln):
    plan = warm_kiln.json("plan", ROOT / "tests/recipes/tally")
    assert plan["env"] == {"NIX_CFLAGS_COMPILE": "-DSTEP=2"}


def test_all_missing_inputs_are_listed_and_no_unmapped_name_goes_to_pip(warm_kiln, tmp_path):
    options = ("--backend", "cpu", "--arg", "withDocs=true", "-o", tmp_path / "dist")
    said = warm_kiln("build", LIBRARY, *options, status=2).stderr
    for name in ("absent.patch", "src.nix", "in-house-tool"):
        assert f"  {name}: " in said
    assert "pip install in-house-tool" not in said
    assert not (tmp_path / "dist").exists()
    supplied = ("--input", f"in-house-tool={tmp_path}", "--input", f"six.src={tmp_path}")
    missing = warm_kiln.json("plan", LIBRARY, *options, *supplied, "--source", tmp_path)["missing"]
    assert not {"in-house-tool", "six.src", "src.nix"} & set(missing)


def test_users_extend_the_catalog(warm_kiln, tmp_path):
    recipe = write(
        tmp_path, 'stdenv.mkDerivation { name = "x"; buildInputs = [ ours ]; }', "stdenv, ours"
    )
    catalog = tmp_path / "torchkiln-packages.toml"
    catalog.write_text('[packages]\nours = { header = "ours.h", debian = "libours-dev" }\n')
    assert "apt install libours-dev" in warm_kiln.json("plan", recipe)["how_to_get"]["ours"]
    catalog.write_text('[packages]\nours = { header = "stdio.h" }\n')
    assert warm_kiln.json("plan", recipe)["missing"] == []
    catalog.write_text('[packages]\nours = { heder = "stdio.h" }\n')
    assert "did you mean 'header'" in warm_kiln("plan", recipe, status=2).stderr


def test_cuda_together_with_rocm(warm_kiln):
    both = ("--backend", "cpu", "--arg", "cudaSupport=true", "--arg", "rocmSupport=true")
    assert warm_kiln.json("plan", LIBRARY, *both)["broken"] == ["one GPU backend at a time"]
    assert (
        "CUDA and ROCm are mutually exclusive"
        in warm_kiln("build", LIBRARY, *both, status=2).stderr
    )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("meta.broken = true; # It eats files.", "It eats files. (default.nix:3)"),
        ("disabled = true;", "disabled for Python 3."),
        ("meta.platforms = lib.platforms.darwin;", "not supported on"),
        ("X = let f = n: f (n + 1); in f 0;", "infinite recursion"),
        ("X = builtins.readFile ../secret;", "outside the recipe's tree"),
        ("patches = [ ../secret ];", "outside the recipe's tree"),
        ("X = lib.optionalStrng;", "did you mean 'optionalString'"),
    ],
)
def test_refusals(warm_kiln, tmp_path, attributes, message):
    recipe = write(tmp_path, f'stdenv.mkDerivation {{ name = "x";\n{attributes}\n}}')
    assert message in warm_kiln("build", recipe, "--backend", "cpu", status=2).stderr


def test_arguments(warm_kiln, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "note.txt").write_text("from outside")
    body = 'stdenv.mkDerivation { name = "x"; NOTE = builtins.readFile note; }'
    recipe = write(tmp_path / "tree", body, "stdenv, note, ...")
    plan = warm_kiln.json("plan", recipe, "--arg", "note=./note.txt", cwd=tmp_path)
    assert plan["env"]["NOTE"] == "from outside"
    assert "did you mean 'note'" in warm_kiln("plan", recipe, "--arg", "noet=1", status=2).stderr


def planned_value(kiln, folder, expression, arguments):
    body = f'stdenv.mkDerivation {{ name = "x"; VALUE = {expression}; }}'
    recipe = write(folder, body, f"lib, stdenv, {arguments}")
    return kiln.json("plan", recipe, *CUDA)["env"]["VALUE"]


def test_cuda_packages_name_their_outputs(warm_kiln, tmp_path):
    expression = """with cudaPackages;
      map (key: (lib.getOutput libcurand.${key} libcurand).outputName)
      [ "outputBin" "outputDev" "outputInclude" "outputLib" "outputStatic" "outputStubs" ]"""
    value = planned_value(warm_kiln, tmp_path, expression, "cudaPackages")
    assert value == "bin dev include lib static stubs"


def test_a_recipe_written_for_cross_builds_sees_a_native_one(warm_kiln, tmp_path):
    expression = """[
      (lib.systems.equals stdenv.buildPlatform stdenv.targetPlatform)
      (stdenv.buildPlatform == stdenv.hostPlatform)
      ("${pkgsHostHost.stdenv.cc}" == "${pkgsTargetTarget.stdenv.cc}")
    ]"""
    value = planned_value(warm_kiln, tmp_path, expression, "pkgsHostHost, pkgsTargetTarget")
    assert value == "1 1 1"


def test_numpy_says_where_its_headers_are(warm_kiln, tmp_path):
    folder = planned_value(warm_kiln, tmp_path, "numpy.coreIncludeDir", "numpy")
    assert (Path(folder) / "numpy/arrayobject.h").is_file()


def test_the_gpu_test_writer_takes_overrides(warm_kiln, tmp_path):
    expression = """with cudaPackages; map (writer: (writer { name = "probe"; } "pass").name)
      [ writeGpuTestPython (writeGpuTestPython.override { }) ]"""
    assert planned_value(warm_kiln, tmp_path, expression, "cudaPackages") == "probe probe"


def test_the_catalog_has_each_kind_of_dependency(warm_kiln, tmp_path):
    body = """buildPythonPackage {
      name = "x";
      buildInputs = [ cudaPackages.cuda_cuxxfilt parallel-hashmap ];
      dependencies = [ pynvml torch-sparse ];
    }"""
    arguments = "buildPythonPackage, cudaPackages, parallel-hashmap, pynvml, torch-sparse"
    plan = warm_kiln.json("plan", write(tmp_path, body, arguments), *CUDA)
    assert set(plan["missing"]) - set(plan["to_install"]) == {"torch-sparse"}
    assert "torchkiln build torch-sparse" in plan["how_to_get"]["torch-sparse"]


def test_the_pytorch_recipe_plans(warm_kiln):
    options = ["--backend", "cpu", "--arg", 'optimization="-O0"', "--arg", "vectorKernels=false"]
    plan = warm_kiln.json("plan", ROOT / "recipes/pytorch", *options)
    assert (plan["outputs"], plan["broken"]) == (["out", "dev", "lib"], [])
    assert plan["env"]["NIX_CFLAGS_COMPILE"].startswith("-O0")
    assert "FindAVX" in plan["phases"]["postPatch"]
    checked = warm_kiln.json("plan", ROOT / "recipes/pytorch", *options, "--check", "tests")
    assert "torch" not in checked["missing"] + checked["inputs"]
