"""Building and planning Hub kernel projects."""

import base64
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from tiny_kernel import BUILD_TOML, contents, evaluate, metadata, write_files, write_kernel

SYSTEM = f"{platform.machine()}-linux"
PYTHON_ONLY = """\
general = { name = "pure", version = 1, license = "MIT", backends = ["cpu", "cuda"] }
torch-noarch = { pyext = ["py", "json"] }
"""
CUSTOM_OP = """\
import torch
from ._ops import add_op_namespace_prefix, ops

@torch.library.custom_op(add_op_namespace_prefix("twice"), mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2
"""


def build(kiln, project, output, *options):
    result = kiln.json("build", project, "-o", output, *options)
    return Path(*result["outputs"]), result["steps"]


def argv_for(plan, source):
    (argv,) = [command["argv"] for command in plan["commands"] if source in command["argv"]]
    return argv


def run_tests_of(project, **env):
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", project / "tests"],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert " passed" in result.stdout and "skipped" not in result.stdout


def test_a_cuda_variant_loads_and_is_built_only_once_from_any_path(warm_kiln, tmp_path):
    project = write_kernel(tmp_path / "plain")
    before = contents(project)
    variant, steps = build(warm_kiln, project, tmp_path / "out", "--arch", "9.0")
    assert variant == tmp_path / "out" / f"torch211-cxx11-cu130-{SYSTEM}"
    assert steps["run"] > 0 and steps["fallback"] == 0
    assert contents(project) == before

    facts, files = metadata(variant), contents(variant)
    assert (facts["name"], facts["version"], facts["license"]) == ("tiny-op", 2, "MIT")
    assert facts["backend"] == {"type": "cuda", "archs": ["9.0"]}
    assert set(files) == {"__init__.py", "_ops.py", facts["id"] + ".abi3.so", "metadata.json"}
    assert facts["digest"]["files"] == {
        name: base64.b64encode(hashlib.sha256(data).digest()).decode()
        for name, data in files.items()
        if name != "metadata.json"
    }

    elsewhere = shutil.copytree(project, tmp_path / "a b, 'c' $d é")
    again, steps = build(warm_kiln, elsewhere, tmp_path / "again", "--arch", "9.0")
    assert steps["run"] == 0
    assert contents(again) == files
    assert evaluate(tmp_path / "out", "cuda", "kernel.answer()") == "42"


def test_a_failed_build_keeps_the_last_good_variant(warm_kiln, tmp_path):
    project = write_kernel(tmp_path / "kernel")
    (tmp_path / "out" / f"torch-stable-abi210-cpu-{SYSTEM}").mkdir(parents=True)
    result = warm_kiln("build", project, "-o", tmp_path / "out", "--backend", "cpu")
    assert "the loader will take" in result.stderr
    good = contents(tmp_path / "out")
    for text, complaint in [
        ("\nint broken = ;\n", "csrc/answer.cpp:2"),
        ("#include <THC/THC.h>\n", "hint: Torch 1.11 removed TH and THC"),
        ('int nowhere();\nextern "C" int answer() { return nowhere(); }\n', "nowhere"),
    ]:
        write_files(project, {"csrc/answer.cpp": text})
        result = warm_kiln("build", project, "-o", tmp_path / "out", "--backend", "cpu", status=1)
        assert complaint in result.stderr
        assert contents(tmp_path / "out") == good


def test_the_ops_id_follows_the_sources_and_nothing_else(warm_kiln, tmp_path):
    project = write_kernel(tmp_path)

    def ops_name(*options):
        return warm_kiln.json("plan", project, "--backend", "cpu", *options)["ops_name"]

    first = ops_name()
    junk = ["README.md", ".venv/a.h", "dist/torch-cpu/a.h", "dist/torch-cpu/metadata.json"]
    write_files(project, dict.fromkeys(junk, "{}"))
    (project / "csrc" / "loop").symlink_to(project)
    assert ops_name() == first
    write_files(project, {"csrc/value.h": "constexpr int kValue = 43;\n"})  # In no `src` list.
    assert ops_name() != first
    assert ops_name("--ops-id", "v1") == "_tiny_op_cpu_v1"
    assert "--ops-id" in warm_kiln("plan", project, "--ops-id", "a-b", status=2).stderr


def test_the_planned_commands_run_as_they_are(warm_kiln, tmp_path):
    source = '#include "../torch-ext/registration.h"\nconst char* name = STRINGIFY(CPU_KERNEL);\n'
    project = write_kernel(tmp_path / "kernel", {"csrc/answer.cpp": source})
    plan = warm_kiln.json("plan", project, "--backend", "cpu", "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    write_files(Path(plan["build_dir"]), plan["generated"])
    for command in plan["commands"]:
        subprocess.run(command["argv"], cwd=command["cwd"], check=True)
    assert f"PyInit_{plan['ops_name']}".encode() in Path(command["output"]).read_bytes()


def test_a_python_only_kernel_needs_no_compiler(warm_kiln, tmp_path):
    files = {"build.toml": PYTHON_ONLY, "torch-ext/pure/__init__.py": CUSTOM_OP}
    files.update({"torch-ext/pure/data/tuning.json": "{}", "torch-ext/pure/notes.txt": ""})
    project = write_files(tmp_path / "kernel", files)
    variant, steps = build(warm_kiln, project, tmp_path / "out", "--env", "CXX=/missing")
    assert (variant.name, steps["run"]) == ("torch-cuda", 0)
    assert set(contents(variant)) == {"__init__.py", "_ops.py", "data/tuning.json", "metadata.json"}
    assert evaluate(variant.parent, "cuda", "kernel.ops.twice(torch.ones(1)).item()") == "2.0"


def test_an_op_outside_the_kernels_namespace_is_refused(warm_kiln, tmp_path):
    source = CUSTOM_OP.replace('add_op_namespace_prefix("twice")', '"mine::twice"')
    write_files(tmp_path, {"build.toml": PYTHON_ONLY, "torch-ext/pure/__init__.py": source})
    message = warm_kiln("build", tmp_path, "-o", tmp_path / "out", status=2).stderr
    assert "torch-ext/pure/__init__.py:4" in message and "add_op_namespace_prefix" in message


def test_a_sections_capabilities_narrow_the_build_but_never_silently(warm_kiln, tmp_path):
    listed = BUILD_TOML + 'cuda-capabilities = ["8.0", "9.0", "9.0a"]\n'
    project = write_kernel(tmp_path, {"build.toml": listed})
    assert warm_kiln.json("plan", project, "--arch", "8.6 9.0")["archs"] == ["8.0", "9.0a"]
    assert "will not run on 12.0" in warm_kiln("plan", project, "--arch", "9.0 12.0").stderr
    message = warm_kiln("build", project, "--arch", "12.0", status=2).stderr
    assert "empty set of capabilities" in message


def test_a_file_in_two_sections_is_compiled_once_with_the_flags_of_both(warm_kiln, tmp_path):
    sections = """cuda-flags = ["-DONE"]
cuda-capabilities = ["8.0"]
[kernel.more]
backend = "cuda"
depends = []
src = ["csrc/answer.cu"]
cuda-flags = ["-DTWO", "-std=c++20"]
cxx-flags = ["-DHOST"]
cuda-capabilities = ["9.0"]
[kernel.future]
backend = "cuda"
depends = []
src = ["csrc/unwritten.cu"]
cuda-minver = "99.0"
"""
    project = write_kernel(tmp_path, {"build.toml": BUILD_TOML + sections})
    argv = argv_for(warm_kiln.json("plan", project, "--arch", "8.0;9.0"), "csrc/answer.cu")
    assert {"-DONE", "-DTWO", "arch=compute_80,code=sm_80", "arch=compute_90,code=sm_90"} < {*argv}
    assert "-DHOST" not in argv
    assert [flag for flag in argv if flag.startswith("-std")] == ["-std=c++20"]


def test_the_stable_abi_and_version_bounds(warm_kiln, tmp_path):
    def project(line):
        return write_kernel(tmp_path, {"build.toml": BUILD_TOML.replace("[torch]", line)})

    plan = warm_kiln.json("plan", project('[torch]\nstable-abi = "2.10"'), "--backend", "cpu")
    assert plan["variant"] == f"torch-stable-abi210-cpu-{SYSTEM}"
    assert "-DTORCH_TARGET_VERSION=0x20a000000000000" in argv_for(plan, "csrc/answer.cpp")
    result = warm_kiln("build", project('[torch]\nminver = "2.12"'), "--backend", "cpu", status=2)
    assert "needs Torch 2.12 or newer" in result.stderr


def test_cutlass_comes_from_a_folder_that_the_user_names(warm_kiln, tmp_path):
    toml = BUILD_TOML.replace('["torch"]', '["torch", "cutlass_3_9"]')
    project = write_kernel(tmp_path / "kernel", {"build.toml": toml})
    assert warm_kiln.json("plan", project, "--backend", "cpu")["missing"] == ["cutlass_3_9"]
    assert "--depend cutlass_3_9=DIR" in warm_kiln("build", project, "--offline", status=2).stderr
    cutlass = write_files(tmp_path / "cutlass", {"include/cutlass/cutlass.h": ""})
    plan = warm_kiln.json("plan", project, "--backend", "cpu", "--depend", f"cutlass_3_9={cutlass}")
    assert str(cutlass / "include") in argv_for(plan, "torch-ext/binding.cpp")


def test_metal_can_be_planned_but_not_built(warm_kiln, tmp_path):
    toml = BUILD_TOML.replace("cpu", "metal").replace("answer.cpp", "answer.metal")
    project = write_kernel(tmp_path, {"build.toml": toml, "csrc/answer.metal": ""})
    assert "csrc/answer.metal" in warm_kiln("plan", project, "--backend", "metal").stdout
    assert "not supported yet" in warm_kiln("build", project, "--backend", "metal", status=2).stderr


def test_mistakes_in_the_layout_are_named_before_any_compile(warm_kiln, tmp_path):
    project = write_kernel(tmp_path, {"build.toml": BUILD_TOML.replace("answer.cpp", "anwser.cpp")})
    message = warm_kiln("build", project, "--backend", "cpu", status=2).stderr
    assert "build.toml:14" in message and "did you mean 'csrc/answer.cpp'" in message
    assert (
        "not a folder" in warm_kiln("build", project, "-o", project / "build.toml", status=2).stderr
    )
    assert "does not apply" in warm_kiln("build", project, "--install", status=2).stderr
    (project / "torch-ext/tiny_op/__init__.py").unlink()
    assert "__init__.py is missing" in warm_kiln("build", project, status=2).stderr
    assert "does not exist" in warm_kiln("build", tmp_path / "nothing", status=2).stderr
    assert "nothing to build" in warm_kiln("build", project / "csrc", status=2).stderr


def test_a_flag_beats_the_environment_which_beats_the_settings(warm_kiln, tmp_path):
    project = write_kernel(tmp_path, {"pyproject.toml": '[tool.torchkiln]\narch = ["7.5"]\n'})

    def archs(*options, **env):
        return warm_kiln.json("plan", project, *options, env=env)["archs"]

    assert archs() == ["7.5"]
    write_files(project, {"torchkiln.toml": 'arch = "8.0"\noutput = "built"\n'})
    assert archs() == ["8.0"]
    assert archs(TORCH_CUDA_ARCH_LIST="8.6") == ["8.6"]
    assert archs("--arch", "9.0", TORCH_CUDA_ARCH_LIST="8.6") == ["9.0"]
    assert Path(*warm_kiln.json("plan", project)["outputs"]).parent == project / "built"
    write_files(project, {"torchkiln.toml": 'arch = ["8.0", "gfx90a"]\n'})
    assert archs(PYTORCH_ROCM_ARCH="gfx1030") == ["8.0"]
    assert archs(TORCH_CUDA_ARCH_LIST="8.6") == ["8.6"]
    write_files(project, {"torchkiln.toml": "\nallow-network = true\n"})
    assert "torchkiln.toml:2: allow-network" in warm_kiln("plan", project, status=2).stderr


def test_init_refuses_a_folder_in_use_and_a_bad_name(warm_kiln, tmp_path):
    project = tmp_path / "my-kernel"
    warm_kiln("init", "my-kernel", cwd=tmp_path)
    assert "already exists" in warm_kiln("init", project, status=2).stderr
    assert "cannot name a kernel" in warm_kiln("init", tmp_path / "3d", status=2).stderr


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_example_matches_torch(warm_kiln, tmp_path, backend):
    if backend == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    example = ROOT / "examples" / "rmsnorm"
    _, steps = build(warm_kiln, example, tmp_path, "--backend", backend)
    assert steps["fallback"] == 0
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if backend == "cpu" else {}
    run_tests_of(example, KERNEL_DIR=str(tmp_path), **hidden)
